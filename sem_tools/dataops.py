"""Operators in skrub DataOps pipelines. Building and previewing a pipeline calls no model."""

from collections.abc import Iterator, Mapping
from typing import Any

import skrub
from sklearn.base import clone, is_classifier, is_regressor

from sem_tools.errors import InputError
from sem_tools.estimators.authored import GRAPH_MARK, Authored
from sem_tools.estimators.estimators import OperatorResampler, TunedModel
from sem_tools.workspace import Workspace

FITTING_MODES = ("fit", "fit_transform")


def apply(
    data: Any, step: Authored, *, y: Any = None, tables: Mapping[str, Any] | None = None
) -> Any:
    """Apply an operator's estimator to a DataOp. `tables` holds side tables, as DataOps.

    sem_augment returns the pair (X, y), with synthetic rows only while the pipeline is fitted.
    """
    mode = skrub.eval_mode()
    if not isinstance(step.model, str | None):  # skrub deep-copies parameters; a client cannot be.
        workspace = (step.workspace or Workspace()).with_model(step.model)
        step = clone(step).set_params(model=None, workspace=workspace)
    if isinstance(step, OperatorResampler):
        pair = skrub.deferred(_resample)(step, data, y, mode)
        return tuple(
            mode.skb.match(dict.fromkeys(FITTING_MODES, pair[place]), default=real)
            for place, real in enumerate((data, y))
        )
    if isinstance(step, TunedModel):
        return data.skb.apply(step, y=y, no_wrap=True, fit_kwargs={"mode": mode})
    return data.skb.apply(
        step,
        y=y,
        no_wrap=True,
        fit_transform_kwargs={"tables": tables, "mode": mode},
        transform_kwargs={"tables": tables},
    )


def with_context(pipeline: Any) -> Any:
    """A copy of the finished pipeline whose steps' briefs name its task, model, descriptions and graph."""
    pipeline = pipeline.skb.clone(drop_values=False)
    context = describe(pipeline) + graph_of(pipeline)
    for step in steps_of(pipeline):
        step.context = f"{step.context} {context}".strip()
    return pipeline


def describe(pipeline: Any) -> str:
    nodes = _nodes(pipeline)
    facts = [node.skb.description for node in nodes if node.skb.description]
    if (model := final_model(pipeline)) is not None:
        task = "classification" if is_classifier(model) else "regression"
        facts.insert(0, f"The pipeline ends in {task} by {' '.join(repr(model).split())[:300]}.")
    return " ".join(facts)


def graph_of(pipeline: Any) -> str:
    """Its operators and its nodes, in the order in which they run."""
    operators = ", ".join(step.operator.tool for step in steps_of(pipeline))
    nodes = "; ".join(pipeline.skb.describe_steps().splitlines())
    return f"{GRAPH_MARK}Its operators are {operators}. Its nodes are: {nodes}."


def final_model(pipeline: Any) -> Any:
    held = [
        getattr(part, "estimator", None) if isinstance(part, TunedModel) else part
        for part in _held(pipeline)
    ]
    models = [part for part in held if hasattr(part, "predict")]
    return next((m for m in reversed(models) if is_classifier(m) or is_regressor(m)), None)


def scoring_of(pipeline: Any) -> Any:
    """The one scorer, or its name, that `with_scoring` gave the pipeline; None if it has none."""
    given = [s for node in _nodes(pipeline) for s in vars(node._skrub_impl).get("scorers", ())]
    if not given:
        return None
    scoring = given[0]["scoring"]
    is_single = isinstance(scoring, str) or (
        callable(scoring) and not isinstance(scoring, skrub.DataOp)
    )
    if len(given) > 1 or given[0]["kwargs"] is not None or not is_single:
        raise InputError(
            "The search needs one scorer with no `kwargs`, which this pipeline's with_scoring is "
            "not; pass `metric`."
        )
    return scoring


def steps_of(pipeline: Any) -> list[Authored]:
    """The pipeline's own operator steps, in graph order."""
    return list({id(part): part for part in _held(pipeline) if isinstance(part, Authored)}.values())


def fitted_steps(learner: Any) -> list[Authored]:
    """The copies of those steps that a learner has fitted."""
    held = (vars(node._skrub_impl).get("estimator_") for node in _nodes(learner.data_op))
    return [part for part in held if isinstance(part, Authored)]


def _nodes(pipeline: Any) -> list[Any]:
    found: dict[int, Any] = {}

    def visit(node: Any) -> bool:
        if isinstance(node, skrub.DataOp):
            found.setdefault(id(node), node)
        return False

    pipeline.skb.find(visit)
    return list(found.values())


def _held(pipeline: Any) -> Iterator[Any]:
    # skrub has no public way to read a node's estimator before it is fitted.
    for node in _nodes(pipeline):
        fields = vars(node._skrub_impl)
        for part in (fields.get("estimator"), *fields.get("args", ())[:1]):
            if part is not None and not isinstance(part, skrub.DataOp):
                yield part


def _resample(step: OperatorResampler, X: Any, y: Any, mode: str) -> tuple[Any, Any]:
    return step.fit_resample(X, y) if mode in FITTING_MODES else (X, y)
