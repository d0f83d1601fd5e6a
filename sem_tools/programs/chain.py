"""The scikit-learn transformer over a list of steps, shared by the product and its exports."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from sem_tools.blocks.timelines import Tables, inherited
from sem_tools.programs.rows import ONE_ROW, cells_of, frame_of
from sem_tools.programs.runtime import FitContext, only_columns, with_columns
from sem_tools.programs.schema import InputSchema, column_types
from sem_tools.programs.spec import InputSpec
from sem_tools.tables.frames import one_type, with_text_names

PANDAS_OPTIONS = threading.RLock()


@contextmanager
def text_as_in_pandas_3() -> Iterator[None]:
    """Programs count on astype("str") to leave gaps as they are."""
    if not pd.__version__.startswith("2.3"):
        yield
        return
    with PANDAS_OPTIONS, pd.option_context("future.infer_string", True):
        yield


class TableTransformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer of tables, whose cells may be text or missing."""

    def fit(self, X: Any, y: Any = None, tables: Mapping[str, Any] | None = None) -> Self:
        self.fit_transform(X, y, tables=tables)
        return self

    def set_output(self, *, transform: str | None = None) -> Self:
        """Give "pandas" or "polars". By default, polars gives polars and all else pandas."""
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags


class Chain(TableTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Applies steps in order. Train on `fit_transform(X, y)`, never on `fit(X, y).transform(X)`:
    only the first computes label-derived features out of fold.
    """

    setup: InputSpec
    refusal: type[ValueError] = ValueError

    def __init__(self, tables: Mapping[str, Any] | None = None) -> None:
        self.tables = tables

    def steps(self) -> Sequence[Any]:
        raise NotImplementedError

    @text_as_in_pandas_3()
    def fit_transform(self, X: Any, y: Any = None, tables: Mapping[str, Any] | None = None) -> Any:
        return self._as_given(X, self._fit(X, y, tables)[0])

    @text_as_in_pandas_3()
    def fit_resample(
        self, X: Any, y: Any = None, tables: Mapping[str, Any] | None = None
    ) -> tuple[Any, Any]:
        """Like `fit_transform`, with any synthetic rows appended. `synthetic_` marks them."""
        df, training = self._fit(X, y, tables)
        made = [step.new_rows(df, training) for step in self.steps()]
        rows = pd.concat([df, *(rows for rows, _ in made)], ignore_index=True)
        self.synthetic_ = np.arange(len(rows)) >= len(df)
        rows = rows[self.output_names_]
        rows = _to_polars(rows) if self._library(X) == "polars" else rows
        if training.y is None:
            return rows, None
        labels = pd.concat([training.y, *(labels for _, labels in made)], ignore_index=True)
        if self.setup.classes:
            labels = labels.map(dict(zip(training.y, np.ravel(y), strict=True)))
        return rows, labels

    @property
    def model_params(self) -> dict[str, Any]:
        """Hyperparameters that the study chose for its model, if it chose any."""
        return {name: value for step in self.steps() for name, value in step.params.items()}

    def _fit(
        self, X: Any, y: Any, tables: Mapping[str, Any] | None
    ) -> tuple[pd.DataFrame, FitContext]:
        setup, given = self.setup, named_as(X, self.setup.inputs, least_rows=1)
        self.feature_names_in_ = np.array(list(given), dtype=object)
        self.n_features_in_ = given.shape[1]
        order = [name for name in given if name not in setup.ignored]
        self.inputs_ = list(dict.fromkeys([*setup.inputs, *order]))
        schema = replace(setup.schema)  # It keeps a cache, and fitting must change no parameter.
        if setup.date_formats:
            dates = {n: "datetime64[us]" for n in setup.date_formats if n not in schema.types}
            formats = {**schema.date_formats, **setup.date_formats}
            schema = replace(schema, types={**schema.types, **dates}, date_formats=formats)
        df = schema.read(self._inputs_of(given), "X", self.refusal)
        self.schema_ = schema.fitted(df)
        self.side_tables_: Any = {}
        if setup.side_tables:
            self._fit_tables(df, tables)
        side = self.side_tables_
        training = setup.training(df, y)
        # A one-to-one join, which takes no labels, is the one step that needs its rows together.
        self.row_wise_ = y is not None or not side
        self.states_, self.dropped_, self.made_ = [], [], set()
        for step in self.steps():
            state, columns = step.fit_columns(step.prepared(df), training, side)
            self.states_.append(state)
            self.dropped_.append([name for name in step.drop if name not in setup.kept])
            self.made_ |= set(columns)
            df = with_columns(df, columns, self.dropped_[-1])
        shown = {name for name in df if name not in setup.hidden}
        self.output_names_ = [name for name in dict.fromkeys([*order, *df]) if name in shown]
        return df, training

    @text_as_in_pandas_3()
    def transform(self, X: Any, tables: Mapping[str, Any] | None = None) -> Any:
        """Add the features to `X`, which may be one row as a dict. Side tables given here replace
        those used in fitting.
        """
        if not hasattr(self, "output_names_"):
            check_is_fitted(self)
        if _is_row(X) and X.keys() >= set(self.inputs_):
            return self._transform_row(X, X, tables)
        if type(X) is pd.DataFrame and len(X) == 1:
            cells = cells_of(X)
            if len(cells) == X.shape[1] and cells.keys() >= set(self.inputs_):
                return self._transform_row(X, cells, tables)
        df = self.schema_.read(self._inputs_of(named_as(X, self.inputs_)), "X", self.refusal)
        if len(df) == 0:
            return self._as_given(X, df.reindex(columns=self.output_names_))
        side, parts = self._side_tables_for(df, tables), []
        for part in self.schema_.batches(df) if self.row_wise_ else [df]:
            for step, state, dropped in zip(self.steps(), self.states_, self.dropped_, strict=True):
                part = with_columns(part, step.columns(step.prepared(part), state, side), dropped)
            parts.append(part)
        if len(parts) > 1:
            made = pd.concat(parts).sort_index().filter(self.made_.intersection(parts[0]))
            parts = [with_columns(df, made.apply(one_type))]
        return self._as_given(X, parts[0])

    def _transform_row(
        self, X: Any, cells: Mapping[str, Any], tables: Mapping[str, Any] | None
    ) -> Any:
        given = None if X is cells else X
        row = self.schema_.read_row({n: cells[n] for n in self.inputs_}, given, self.refusal)
        types = () if given is None else zip(cells, given.dtypes.values, strict=True)
        is_retyped = any(dtype != row[name].dtype for name, dtype in types if name in row)
        side = self._side_tables_for(row, tables)
        for step, state, dropped in zip(self.steps(), self.states_, self.dropped_, strict=True):
            row |= step.cells(row, state, side)
            row = {name: row[name] for name in row if name not in dropped} if dropped else row
        index = ONE_ROW if given is None else given.index
        out = frame_of({name: row[name] for name in self.output_names_}, index)
        return self._as_given(X, out) if is_retyped or self._library(X) == "polars" else out

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        given = self.feature_names_in_ if input_features is None else input_features
        names = dict(zip(self.feature_names_in_, given, strict=True))
        return np.array([names.get(name, name) for name in self.output_names_], dtype=object)

    def _inputs_of(self, given: pd.DataFrame) -> pd.DataFrame:
        present = set(given.columns.tolist())
        if missing := [name for name in self.inputs_ if name not in present]:
            raise self.refusal(f"X lacks the columns {missing}.")
        return only_columns(given, self.inputs_)

    def _fit_tables(self, df: pd.DataFrame, tables: Mapping[str, Any] | None) -> None:
        setup, self.own_tables_ = self.setup, dict(self.tables or {})
        side = self._read_tables({**self.own_tables_, **(tables or {})}, setup.side_schemas)
        if missing := [name for name in setup.side_tables if name not in side]:
            raise self.refusal(f"Pass the side tables {missing} as tables={{name: frame}}.")
        self.side_tables_ = side = self._joined({}, side)
        self.side_schemas_ = {
            name: setup.side_schemas.get(name, InputSchema()).fitted(side[name]) for name in side
        }
        if setup.history:
            self.history_ = {n: h.fitted(side, n, df[setup.time]) for n, h in setup.history.items()}

    def _read_tables(
        self, tables: Mapping[str, Any], schemas: Mapping[str, InputSchema]
    ) -> dict[str, pd.DataFrame]:
        wanted = {n: schemas.get(n, InputSchema()) for n in self.setup.side_tables if n in tables}
        return {
            n: replace(s).read(named_as(tables[n], s.types), repr(n), self.refusal)
            for n, s in wanted.items()
        }

    def load(self, tables: Mapping[str, Any]) -> Self:
        """Use these side tables from now on. Unlike those given to `transform`, they are read once."""
        check_is_fitted(self)
        if self.setup.side_tables:
            self.side_tables_, self.own_tables_ = self._current(tables), dict(self.tables or {})
        return self

    def _current(self, tables: Mapping[str, Any] | None) -> Tables:
        fresh = {n: t for n, t in (self.tables or {}).items() if t is not self.own_tables_.get(n)}
        fresh = self._read_tables({**fresh, **(tables or {})}, self.side_schemas_)
        return self._joined(self.side_tables_, fresh) if fresh else self.side_tables_

    def _joined(self, known: Mapping[str, Any], fresh: Mapping[str, Any]) -> Tables:
        side = Tables({**known, **fresh})
        if self.setup.inherits:
            for name, (link, parent, key, columns) in self.setup.inherits.items():
                if name in fresh or parent in fresh:
                    side[name] = inherited(side[name], link, side[parent], key, columns)
        return side

    def _side_tables_for(self, columns: Any, tables: Mapping[str, Any] | None) -> Any:
        side = self.side_tables_
        if self.setup.side_tables:
            side = self._current(tables)
        if self.setup.history:
            at = pd.Series(columns[self.setup.time])
            for name, history in self.history_.items():
                side = history.checked(side, name, at, self.refusal)
        return side

    def _library(self, X: Any) -> str:
        config = getattr(self, "_sklearn_output_config", {})
        wanted = config.get("transform", get_config()["transform_output"])
        return type(X).__module__.partition(".")[0] if wanted == "default" else wanted

    def _as_given(self, X: Any, df: pd.DataFrame) -> Any:
        """The output, in which a column that only passed through is the caller's own."""
        df, library = only_columns(df, self.output_names_), self._library(X)
        is_own = type(X).__module__.startswith(library) and hasattr(X, "columns")
        given = named_as(X, self.inputs_) if is_own else df[[]]
        ours, theirs = column_types(df), column_types(given)
        own = [
            name
            for name, dtype in ours.items()
            if name in theirs and name not in self.made_
            if (library == "polars" or dtype != theirs[name]) and _is_proper(given[name], df[name])
        ]
        if library == "polars":
            columns = [X[:, given.columns.get_loc(name)].alias(name) for name in own]
            return _to_polars(df.drop(columns=own)).with_columns(columns).select(list(df))
        df = with_columns(df, given[own]) if own else df
        return df.set_axis(X.index) if isinstance(X, pd.DataFrame) else df


def named_as(X: Any, names: Any = (), least_rows: int = 0) -> pd.DataFrame:
    """`X` in pandas, without the spaces that a file's header may have around these names."""
    if type(X) is pd.DataFrame:
        present = {name for name in X.columns.tolist() if type(name) is str}
        if len(present) == X.shape[1] and present.issuperset(names):
            return X.reset_index(drop=True)
    if _is_unnamed_array(X):
        cells = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=least_rows)
        X = X if isinstance(X, np.ma.MaskedArray) else cells
        if len(names) not in (0, X.shape[1]):
            raise ValueError(
                f"X has {X.shape[1]} features, but transform is expecting {len(names)} features as input."
            )
    given = with_text_names(X)
    if missing := set(names).difference(given.columns):
        return given.rename(columns={n: n.strip() for n in given if n.strip() in missing})
    return given


def _is_row(X: Any) -> bool:
    return isinstance(X, dict) and not all(map(pd.api.types.is_list_like, X.values()))


def _is_unnamed_array(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.dtype.names is None
    is_array = hasattr(X, "__array__") or hasattr(X, "toarray")
    return is_array and not (hasattr(X, "columns") or hasattr(X, "name"))


def _is_proper(given: pd.Series, read: pd.Series) -> bool:
    """Whether reading changed nothing but how the values are stored."""
    kinds = ("string", "decimal", "date", "time", "bytes", "mixed")
    if given.dtype == "object" and pd.api.types.infer_dtype(given) not in kinds:
        return False
    given = one_type(given)
    if given.dtype.kind != "O" or read.dtype.kind != "O":
        if given.dtype.kind == read.dtype.kind == "M":
            return str(given.dt.tz) == str(read.dt.tz)
        return given.dtype.kind == read.dtype.kind or {given.dtype.kind, read.dtype.kind} <= set(
            "iuf"
        )
    ours, theirs = (c.astype(object).to_numpy(na_value=None) for c in (read, given))
    return bool((ours == theirs).all())


def _to_polars(df: pd.DataFrame) -> Any:
    import polars

    return polars.from_pandas(df)
