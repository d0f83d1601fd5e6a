"""A function for each operator, which gives its scikit-learn estimator.

They are spelled out so that an editor can show them. A test holds each to its operator's fields.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import sem_tools.operators as operators
from sem_tools.errors import InputError, parse_arguments
from sem_tools.estimators.authored import Tables
from sem_tools.estimators.estimators import OperatorResampler, OperatorTransformer, TunedModel
from sem_tools.workspace import Workspace

FACES = {"columns": OperatorTransformer, "rows": OperatorResampler, "parameters": TunedModel}


class Authoring(TypedDict, total=False):
    """The keywords that every operator's function takes. `Authored` describes them."""

    program: str | None
    model: Any
    tables: Tables
    context: str
    workspace: Workspace | None
    watcher: Callable[[Any, Mapping[str, Any]], object] | None


def _estimator(kind: type[operators.Operator], instruction: str, /, **arguments: Any) -> Any:
    own = {n: arguments.pop(n) for n in (*Authoring.__annotations__, "estimator") if n in arguments}
    if (kind.returns == "parameters") != ("estimator" in own):
        raise InputError(
            "`estimator` is the model to tune: sem_choose needs it, and no other takes it."
        )
    operator = parse_arguments(kind, {"instruction": instruction, **arguments})
    return FACES[kind.returns](operator, **own)


def function_for(kind: type[operators.Operator]) -> Callable[..., Any]:
    """The like of the functions below, for an operator that is defined elsewhere."""

    def make(instruction: str = "", **arguments: Any) -> Any:
        return _estimator(kind, instruction, **arguments)

    make.__name__, make.__doc__ = kind.tool, kind.__doc__
    return make


def sem_gen_features(
    instruction: str = "", *, k: int = 10, **authoring: Unpack[Authoring]
) -> OperatorTransformer:
    """Add up to `k` features, each with a reason, computed from a row's own columns.

    Parameters
    ----------
    instruction : str
        What you want, in plain words.
    k : int
        The most features to add.
    **authoring
        Your own `program`, or a `model` to write one; side `tables`; `context`; `workspace`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.pipeline import make_pipeline
    >>> step = sem_gen_features("Signs of a customer losing interest", model="claude")
    >>> pipeline = make_pipeline(step, Ridge())  # The model is asked at the first fit.
    >>> pipeline.set_params(operatortransformer__k=3)[0].operator.k
    3
    """
    return _estimator(operators.GenFeatures, instruction, k=k, **authoring)


def sem_agg_features(
    instruction: str = "",
    *,
    table: str | None = None,
    on: Mapping[str, str] = {},
    k: int = 10,
    **authoring: Unpack[Authoring],
) -> OperatorTransformer:
    """Add up to `k` features by aggregating a side table and left-joining it on keys.

    Parameters
    ----------
    instruction : str
        What you want, in plain words.
    table : str
        The side table's name in `tables`.
    on : dict
        Each key column, with its partner in the side table.
    k : int
        The most features to add.
    **authoring
        Your own `program`, or a `model` to write one; side `tables`; `context`; `workspace`.

    Examples
    --------
    >>> import pandas as pd
    >>> items = pd.DataFrame({"order": [*range(20)] * 2, "price": range(40)})
    >>> step = sem_agg_features(table="items", on={"id": "order"}, k=1, tables={"items": items})
    >>> step.fit_transform(pd.DataFrame({"id": range(20)})).shape
    (20, 2)
    """
    return _estimator(operators.AggFeatures, instruction, table=table, on=on, k=k, **authoring)


def sem_extract_features(
    instruction: str = "",
    *,
    columns: Sequence[str],
    outputs: Mapping[str, str] = {},
    k: int = 10,
    **authoring: Unpack[Authoring],
) -> OperatorTransformer:
    """Read named, typed columns out of text, image or audio columns.

    Parameters
    ----------
    instruction : str
        What you want, in plain words.
    columns : list of str
        Columns of text, or of paths to media files.
    outputs : dict
        Each new column's type: "text", "number", "integer", "boolean", or choices such as "a|b".
    k : int
        With no `outputs`, the most columns that the author may propose.
    **authoring
        Your own `program`, or a `model` to write one; side `tables`; `context`; `workspace`.

    Examples
    --------
    >>> import pandas as pd
    >>> step = sem_extract_features(columns=["title"], outputs={"brand": "text"})
    >>> "brand" in step.brief(pd.DataFrame({"title": ["Acme kettle", "Zenith radio"]}))
    True
    """
    return _estimator(
        operators.ExtractFeatures, instruction, columns=columns, outputs=outputs, k=k, **authoring
    )


def sem_augment(
    instruction: str = "",
    *,
    k: int = 100,
    group: Mapping[str, str] = {},
    **authoring: Unpack[Authoring],
) -> OperatorResampler:
    """Add `k` synthetic training rows, through `fit_resample`.

    Parameters
    ----------
    instruction : str
        What you want, in plain words.
    k : int
        The number of rows to add.
    group : dict
        Columns, each with the value that the new rows must have.
    **authoring
        Your own `program`, or a `model` to write one; side `tables`; `context`; `workspace`.

    Examples
    --------
    >>> step = sem_augment("Plausible patients", k=50, group={"sex": "f"}, model="claude")
    >>> step.get_params()["group"]
    {'sex': 'f'}
    """
    return _estimator(operators.Augment, instruction, k=k, group=group, **authoring)


def sem_fillna(
    instruction: str = "",
    *,
    column: str,
    existing_only: bool = False,
    **authoring: Unpack[Authoring],
) -> OperatorTransformer:
    """Fill a column's missing cells, by rules or a learned model. Known cells never change.

    Parameters
    ----------
    instruction : str
        What you want, in plain words.
    column : str
    existing_only : bool
        Use only values that the column already has.
    **authoring
        Your own `program`, or a `model` to write one; side `tables`; `context`; `workspace`.

    Examples
    --------
    >>> import pandas as pd
    >>> shops = pd.DataFrame({"zip": ["N1", "S2"] * 20, "city": ["Oslo", "Lima"] * 19 + [None] * 2})
    >>> sem_fillna(column="city").fit_transform(shops)["city"].tail(2).tolist()
    ['Oslo', 'Lima']
    """
    return _estimator(
        operators.FillNA, instruction, column=column, existing_only=existing_only, **authoring
    )


def sem_clean(
    instruction: str = "", *, columns: Sequence[str] = (), **authoring: Unpack[Authoring]
) -> OperatorTransformer:
    """Repair wrong cells: typos, mixed units, placeholders, contradictions.

    Parameters
    ----------
    instruction : str
        What you want, in plain words.
    columns : list of str
        The columns that may change; by default any.
    **authoring
        Your own `program`, or a `model` to write one; side `tables`; `context`; `workspace`.

    Examples
    --------
    >>> import pandas as pd
    >>> rows = [("97201", "Portland"), ("53703", "Madison")] * 50 + [("97201", "Portlnd")]
    >>> sem_clean().fit_transform(pd.DataFrame(rows, columns=["zip", "city"]))["city"].iloc[-1]
    'Portland'
    """
    return _estimator(operators.Clean, instruction, columns=columns, **authoring)


def sem_refine(
    instruction: str = "", *, column: str, parts: Sequence[str] = (), **authoring: Unpack[Authoring]
) -> OperatorTransformer:
    """Bring a column's values to canonical forms, or split it into named parts.

    Parameters
    ----------
    instruction : str
        What you want, in plain words.
    column : str
    parts : list of str
        New columns to split it into.
    **authoring
        Your own `program`, or a `model` to write one; side `tables`; `context`; `workspace`.

    Examples
    --------
    >>> import pandas as pd
    >>> shops = pd.DataFrame({"city": ["New York", "Lima"] * 10 + ["new york"]})
    >>> sem_refine(column="city").fit_transform(shops)["city"].unique().tolist()
    ['New York', 'Lima']
    """
    return _estimator(operators.Refine, instruction, column=column, parts=parts, **authoring)


def sem_select(instruction: str = "", **authoring: Unpack[Authoring]) -> OperatorTransformer:
    """Keep the columns that match a description, chosen by their meaning.

    Parameters
    ----------
    instruction : str
        What you want, in plain words.
    **authoring
        Your own `program`, or a `model` to write one; side `tables`; `context`; `workspace`.

    Examples
    --------
    >>> import pandas as pd
    >>> people = pd.DataFrame({"name": list("ABCDEFGHIJ"), "age": range(30, 40)})
    >>> list(sem_select("Nothing that names a person", program="KEEP = ['age']").fit_transform(people))
    ['age']
    """
    return _estimator(operators.Select, instruction, **authoring)


def sem_join(
    instruction: str = "",
    *,
    table: str,
    on: Mapping[str, str],
    one_to_one: bool = False,
    **authoring: Unpack[Authoring],
) -> OperatorTransformer:
    """Fuzzy left join: give each row its best match in a side table, with a match score.

    Parameters
    ----------
    instruction : str
        What you want, in plain words.
    table : str
        The side table's name in `tables`.
    on : dict
        The columns to compare, each with its partner in the side table.
    one_to_one : bool
        Use each side row at most once.
    **authoring
        Your own `program`, or a `model` to write one; side `tables`; `context`; `workspace`.

    Examples
    --------
    >>> import pandas as pd
    >>> firms = pd.DataFrame({"firm": ["Acme Tools Ltd", "Zenith Radio"], "staff": [12, 340]})
    >>> step = sem_join(table="firms", on={"name": "firm"}, tables={"firms": firms})
    >>> orders = pd.DataFrame({"id": range(20), "name": ["zenith radio", "ACME tools"] * 10})
    >>> step.fit_transform(orders).filter(like="staff").head(2).to_numpy(int).tolist()
    [[340], [12]]
    """
    return _estimator(
        operators.Join, instruction, table=table, on=on, one_to_one=one_to_one, **authoring
    )


def sem_choose(
    instruction: str = "", *, estimator: Any, tries: int = 20, **authoring: Unpack[Authoring]
) -> TunedModel:
    """Tune `estimator`: an author proposes ranges, and settings drawn from them are scored.

    Parameters
    ----------
    instruction : str
        What you want, in plain words.
    estimator : scikit-learn estimator
    tries : int
        The number of settings to draw.
    **authoring
        Your own `program`, or a `model` to write one; side `tables`; `context`; `workspace`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> tuned = sem_choose(estimator=Ridge(), program="RANGES = {'alpha': [0.1, 1000.0]}")
    >>> tuned.fit(*load_diabetes(return_X_y=True)).best_params_
    {'alpha': 0.1}
    """
    return _estimator(operators.Choose, instruction, estimator=estimator, tries=tries, **authoring)
