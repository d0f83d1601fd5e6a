"""Runs one program: the same source in the product, in the sandbox and in every export."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sem_tools.blocks.timelines import Tables
from sem_tools.programs.rows import frame_of, plain_row, row_of
from sem_tools.tables.frames import copy_groups
from sem_tools.tables.parts import parts_at_random, parts_in_time

INNER_FOLDS = 5
PROGRAM_PARTS = (
    "FEATURES",
    "DROP",
    "prepare",
    "fit",
    "transform",
    "augment",
    "ROWS",
    "PARAMS",
    "training_values",
)


@dataclass(frozen=True)
class FitContext:
    """What `fit` may know besides its rows. Groups and times are codes, one for each row."""

    y: pd.Series | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    seed: int = 0
    known: np.ndarray | None = None
    """The code of the first time at which each row's label is known, if that is not at once."""

    def are_rows_independent(self) -> bool:
        """Whether there are labels, and leaving out one row is enough to keep its own from it."""
        return self.y is not None and self.groups is None and self.times is None

    def inner_folds(self, df: pd.DataFrame) -> list[tuple[np.ndarray, np.ndarray]]:
        """Masks (learn from, fill in) that keep groups and copies whole, and learn from the past."""
        if self.times is not None:
            part = parts_in_time(self.times, 2 * INNER_FOLDS)
            known = self.times if self.known is None else self.known
            fills = (part == p for p in np.unique(part)[1:])
            pairs = (
                (known <= self.times[f].min(), self.times < self.times[f].min(), f) for f in fills
            )
            return [(ready & past, fill) for ready, past, fill in pairs if (ready & past).any()]
        units = copy_groups(df) if self.groups is None else pd.factorize(self.groups)[0]
        part = parts_at_random(units, INNER_FOLDS, self.seed)
        return [(part != p, part == p) for p in np.unique(part)]


@dataclass(frozen=True)
class StepRunner:
    """A program's parts. `history` has the time columns of the side tables that `fit` must not see."""

    features: Mapping[str, str] = field(default_factory=dict)
    drop: Sequence[str] = ()
    prepare: Callable[..., Any] | None = None
    fit: Callable[..., Any] | None = None
    transform: Callable[..., Any] | None = None
    training_values: Callable[..., Any] | None = None
    augment: Callable[..., Any] | None = None
    rows: int = 0
    params: Mapping[str, Any] = field(default_factory=dict)
    history: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    reuses_index: bool = False
    """Whether `Past` may keep its work between calls, which is wrong if the program edits a table."""

    def prepared(self, df: pd.DataFrame) -> pd.DataFrame:
        """`df` with the columns of the label-free `prepare`, if the program has one."""
        if self.prepare:
            return with_columns(df, self.prepare_columns(df))
        return df

    def prepare_columns(self, df: pd.DataFrame) -> pd.DataFrame:
        assert self.prepare is not None
        return _one_row_each(self.prepare(_own_copy(df)), df, "prepare")

    def fit_columns(
        self, df: pd.DataFrame, training: FitContext, tables: Mapping[str, pd.DataFrame]
    ) -> tuple[Any, pd.DataFrame]:
        """Fit, and return the state with the training rows' columns."""
        if self.fit:
            state = self._learn(df, training.y, tables)
            columns = self.columns(df, state, tables)
            if self.training_values and training.are_rows_independent():
                return state, self._left_out(columns, df, training.y, state)
            return state, self._out_of_fold(columns, df, training, tables)
        return None, self.columns(df, None, tables)

    def _left_out(
        self, columns: pd.DataFrame, df: pd.DataFrame, y: Any, state: Any
    ) -> pd.DataFrame:
        """With the program's own values for its training rows, such as leave-one-out estimates."""
        assert self.training_values is not None
        made = _call(self.training_values, _own_copy(df), y=y.reset_index(drop=True), state=state)
        own = {name: made[name] for name in columns if name in made}
        if own:
            columns = with_columns(columns, _one_row_each(own, df, "training_values"))
        return self._checked(columns, df)

    def _out_of_fold(
        self,
        columns: pd.DataFrame,
        df: pd.DataFrame,
        training: FitContext,
        tables: Mapping[str, pd.DataFrame],
    ) -> pd.DataFrame:
        """A column that changes when the labels are shuffled is derived from them. Its training
        values are computed out of fold, so that no row is told its own label.
        """
        if (y := training.y) is None or "y" not in _parameters(self.fit):
            return columns
        shuffled = y.sample(frac=1, random_state=training.seed)
        try:
            blind = self.columns(df, self._learn(df, shuffled, tables), tables)
            derived = [name for name in columns if not columns[name].equals(blind[name])]
        except Exception:  # A fit that needs the true labels depends on them.
            derived = list(columns)
        if derived:
            held_out = [
                self.columns(df[fill], self._learn(df[learn], y[learn], tables), tables)[
                    derived
                ].set_axis(df.index[fill])
                for learn, fill in training.inner_folds(df)
            ]
            columns[derived] = pd.concat(held_out or [columns[derived][:0]]).reindex(df.index)
        return columns

    def columns(
        self, df: pd.DataFrame, state: Any, tables: Mapping[str, pd.DataFrame]
    ) -> pd.DataFrame:
        """The declared features of `df`'s rows."""
        return self._checked(self._transformed(_own_copy(df), state, tables), df)

    def cells(
        self, row: Mapping[str, Any], state: Any, tables: Mapping[str, pd.DataFrame]
    ) -> dict[str, Any]:
        """`prepared` and then `columns`, for a lone row."""
        if self.prepare:
            row = row_of(self.prepared(frame_of(row)))
        result = self._transformed(frame_of(row), state, tables)
        if (made := plain_row(result, self.features)) is None:
            return row_of(self._checked(result, frame_of(row)))
        return made

    def _transformed(self, df: pd.DataFrame, state: Any, tables: Mapping[str, pd.DataFrame]) -> Any:
        if self.transform is None:
            return {}
        lent = _own_copies(tables)
        if self.history:
            lent = {name: with_clock(t, self.history.get(name)) for name, t in lent.items()}
        if self.reuses_index:
            lent = Tables(lent, like=tables)
        return _call(self.transform, df, state=state, tables=lent)

    def _checked(self, result: Any, df: pd.DataFrame) -> pd.DataFrame:
        if self.transform is None:
            return pd.DataFrame(index=pd.RangeIndex(len(df)))
        out = _one_row_each(result, df, "transform")
        if (names := out.columns.tolist()) != list(self.features):
            if missing := [name for name in self.features if name not in names]:
                raise ValueError(f"transform did not return {missing}, which FEATURES lists.")
            if unlisted := [name for name in names if name not in self.features and name not in df]:
                raise ValueError(f"transform returned {unlisted}: give each a reason in FEATURES.")
            out = only_columns(out, list(self.features))
        for name, cells in out.items():
            is_new = cells.dtype.kind == "f" and name not in df
            if is_new and np.isinf(cells.to_numpy(float, na_value=np.nan)).any():
                out[name] = cells.replace([np.inf, -np.inf], np.nan)
        return out

    def new_rows(self, df: pd.DataFrame, training: FitContext) -> tuple[pd.DataFrame, Any]:
        """Synthetic rows with `df`'s columns and dtypes, and their labels."""
        y = None if training.y is None else training.y.copy()
        if self.augment:
            rng = np.random.default_rng(training.seed)
            made, labels = self.augment(_own_copy(df), y, self.rows, rng)
            made = pd.DataFrame(made)[list(df)].reset_index(drop=True)
            whole = made[df.select_dtypes("integer").columns].astype(float)
            if (whole % 1 > 0).any(axis=None):
                raise ValueError(f"{(whole % 1 > 0).any().idxmax()!r} must hold whole numbers.")
            labels = None if y is None else pd.Series(np.ravel(labels)).infer_objects()
            return made.astype(df.dtypes.to_dict()), labels
        return df[:0], None if y is None else y[:0]

    def _learn(
        self, df: pd.DataFrame, y: pd.Series | None, tables: Mapping[str, pd.DataFrame]
    ) -> Any:
        assert self.fit is not None
        if self.history:
            tables = {name: table for name, table in tables.items() if name not in self.history}
        labels = None if y is None else y.reset_index(drop=True)
        return _call(self.fit, _own_copy(df), y=labels, tables=_own_copies(tables))


def with_columns(df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str] = ()) -> pd.DataFrame:
    """`df` with `columns` put in place or appended, and without `drop`."""
    if not columns.index.equals(df.index):
        columns = columns.set_axis(df.index)
    old, new = df.columns.tolist(), columns.columns.tolist()
    joined = pd.concat([df, columns], axis=1)
    if not drop and set(old).isdisjoint(new):
        return joined
    places = {name: place for place, name in enumerate([*old, *new]) if name not in drop}
    return joined.take(list(places.values()), axis=1)


def only_columns(df: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """`df[names]`, whose search by name takes pandas longer than a row's features."""
    if (present := df.columns.tolist()) == names:
        return df
    places = {name: place for place, name in enumerate(present)}
    return df.take([places[name] for name in names], axis=1)


def with_clock(table: pd.DataFrame, clock: Mapping[str, Any] | None) -> pd.DataFrame:
    """Tells `as_of_window` that nothing of a row is known before the row appears."""
    if clock and clock["known_at"]:
        table.attrs = {"appears": dict.fromkeys(clock["known_at"].values(), clock["time"])}
    return table


def _own_copy(df: pd.DataFrame) -> pd.DataFrame:
    # Row numbers restart at 0, because a row's place in the file can give its label away.
    return df.reset_index(drop=True)


def _own_copies(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    return {name: _own_copy(table) for name, table in tables.items()}


@functools.lru_cache(maxsize=256)
def _parameters(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters)


def _call(function: Callable[..., Any], df: pd.DataFrame, **offered: Any) -> Any:
    wanted = _parameters(function)
    return function(df, **{name: offered[name] for name in offered if name in wanted})


def _shared_index(columns: Mapping[str, Any], df: pd.DataFrame) -> pd.Index | None:
    """Told their index, pandas is spared most of the work of framing these columns."""
    first, *others = [getattr(cells, "index", None) for cells in columns.values()] or [df.index]
    return first if isinstance(first, pd.Index) and all(map(first.is_, others)) else None


def _one_row_each(result: Any, df: pd.DataFrame, function: str) -> pd.DataFrame:
    if not isinstance(result, pd.DataFrame | dict):
        raise TypeError(f"{function} must return a DataFrame, not {type(result).__name__}.")
    out = pd.DataFrame(result, _shared_index(result, df) if isinstance(result, dict) else None)
    if not all(type(name) is str for name in out.columns.tolist()):
        out = out.rename(columns=str)
    if len(out) != len(df):
        raise ValueError(
            f"{function} returned {len(out)} rows for {len(df)}. Return one row for each: "
            "join with how='left' on unique keys, and do not filter."
        )
    if not out.index.equals(pd.RangeIndex(len(df))):
        raise ValueError(f"{function} must keep the rows' order and index.")
    if len(set(out.columns.tolist())) < out.shape[1]:
        raise ValueError(f"{function} returned two columns of the same name.")
    return out
