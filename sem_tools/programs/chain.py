"""The scikit-learn transformer over a list of steps, shared by the product and its exports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sem_tools.programs.runtime import Training, with_columns
from sem_tools.tables.frames import as_frame, parse_dates


@dataclass(frozen=True)
class Setup:
    """How the study treated its table."""

    inputs: Sequence[str] = ()
    ignored: Sequence[str] = ()  # The target, weights and columns unknown at prediction time.
    hidden: Sequence[str] = ()  # Programs may read these, but the model does not get them.
    side_tables: Sequence[str] = ()
    date_formats: Mapping[str, str] = field(default_factory=dict)
    classes: Sequence[Any] = ()  # Of two classes, the second is the positive one.
    group: str | None = None
    time: str | None = None
    seed: int = 0
    keep_inputs: bool = False  # Whether dropped and hidden input columns stay in the output.

    def training(self, df: pd.DataFrame, y: Any) -> Training:
        """What programs get to learn from. Two classes become 0 and 1."""
        labels = None if y is None else pd.Series(np.ravel(y)).infer_objects()
        if labels is not None and (len(labels) != len(df) or labels.hasnans):
            raise ValueError("y must have one label for each row of X, and none missing.")
        if labels is not None and self.classes:
            labels = self._as_in_study(labels)
        groups, times = (
            pd.factorize(df[name], sort=True)[0] if name else None
            for name in (self.group, self.time)
        )
        return Training(labels, groups, times, self.seed)

    def _as_in_study(self, labels: pd.Series) -> pd.Series:
        known, distinct = list(self.classes), set(labels.unique())
        if not distinct <= set(known):
            if {str(label) for label in distinct} <= set(known):
                labels = labels.astype("str")
            elif distinct <= set(range(len(known))):  # Some tools number the classes first.
                labels = labels.astype(int).map(dict(enumerate(sorted(known))))
            elif len(known) == 2:
                raise ValueError(f"y must hold the classes {known}.")
        return (labels == known[1]).astype(int) if len(known) == 2 else labels


class Chain(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Applies steps in order. Train on `fit_transform(X, y)`, never on `fit(X, y).transform(X)`:
    only the first computes label-derived features out of fold.
    """

    setup: Setup
    tables: Mapping[str, Any] | None

    def steps(self) -> Sequence[Any]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, tables: Mapping[str, Any] | None = None) -> Self:
        self.fit_transform(X, y, tables)
        return self

    def fit_transform(self, X: Any, y: Any = None, tables: Mapping[str, Any] | None = None) -> Any:
        return self._like(X, self._fit(X, y, tables)[0])

    def fit_resample(
        self, X: Any, y: Any = None, tables: Mapping[str, Any] | None = None
    ) -> tuple[Any, Any]:
        """Like `fit_transform`, with any synthetic rows appended. `synthetic_` marks them."""
        df, training = self._fit(X, y, tables)
        made = [step.new_rows(df, training) for step in self.steps()]
        rows = pd.concat([df, *(rows for rows, _ in made)], ignore_index=True)
        self.synthetic_ = np.arange(len(rows)) >= len(df)
        if training.y is None:
            return self._like(X, rows, same_index=False), None
        labels = pd.concat([training.y, *(labels for _, labels in made)], ignore_index=True)
        if self.setup.classes:
            labels = labels.map(dict(zip(training.y, np.ravel(y), strict=True)))
        return self._like(X, rows, same_index=False), labels

    @property
    def model_params(self) -> dict[str, Any]:
        """Hyperparameters that the study chose for its model, if it chose any."""
        return {name: value for step in self.steps() for name, value in step.params.items()}

    def _fit(
        self, X: Any, y: Any, tables: Mapping[str, Any] | None
    ) -> tuple[pd.DataFrame, Training]:
        df, side = self._checked(X, tables)
        training = self.setup.training(df, y)
        kept = set(df) if self.setup.keep_inputs else set()
        self.states_, self.dropped_ = [], []
        for step in self.steps():
            state, columns = step.fit_columns(step.prepared(df), training, side)
            self.states_.append(state)
            self.dropped_.append([name for name in step.drop if name not in kept])
            df = with_columns(df, columns, self.dropped_[-1])
        self.output_names_ = [name for name in df if name in kept or name not in self.setup.hidden]
        self.side_tables_ = side
        return df, training

    def transform(self, X: Any, tables: Mapping[str, Any] | None = None) -> Any:
        """Add the features to `X`. Side tables given here replace those used in fitting."""
        check_is_fitted(self)
        df, side = self._checked(X, tables, self.side_tables_)
        if len(df) == 0:
            return self._like(X, df.reindex(columns=self.output_names_))
        for step, state, dropped in zip(self.steps(), self.states_, self.dropped_, strict=True):
            df = with_columns(df, step.columns(step.prepared(df), state, side), dropped)
        return self._like(X, df)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.output_names_, dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accepted for pipelines: the output is always a frame of the input's kind."""
        return self

    def _checked(
        self, X: Any, tables: Mapping[str, Any] | None, fitted: Mapping[str, Any] | None = None
    ) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
        df = as_frame(X).drop(columns=list(self.setup.ignored), errors="ignore")
        if missing := [name for name in self.setup.inputs if name not in df]:
            raise ValueError(f"X lacks the columns {missing}.")
        for name, date_format in self.setup.date_formats.items():
            if pd.api.types.is_string_dtype(df[name]):
                df[name] = parse_dates(df[name], date_format)
        given = {**(fitted or {}), **(self.tables or {}), **(tables or {})}
        if missing := [name for name in self.setup.side_tables if name not in given]:
            raise ValueError(f"Pass the side tables {missing} as tables={{name: frame}}.")
        return df, {name: as_frame(given[name]) for name in self.setup.side_tables}

    def _like(self, X: Any, df: pd.DataFrame, same_index: bool = True) -> Any:
        df = df[self.output_names_]
        if type(X).__module__.startswith("polars"):
            return type(X)(df)
        return df.set_axis(X.index) if same_index and isinstance(X, pd.DataFrame) else df
