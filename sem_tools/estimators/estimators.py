"""The scikit-learn face of each operator: a transformer, a resampler or a tuned model."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sem_tools.errors import InputError, NothingFound
from sem_tools.estimators.authored import Authored, Tables
from sem_tools.operators import Inputs
from sem_tools.operators.choose import skrub_choices
from sem_tools.programs.chain import TableTransformer, named_as
from sem_tools.programs.transformer import ProgramTransformer
from sem_tools.tables.columns import find_column
from sem_tools.tables.disclosure import Disclosure
from sem_tools.tables.frames import as_frame

PREVIEW = "preview"


class OperatorTransformer(TableTransformer, Authored, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """After `fit`, `source_` is the program, and `transform` calls no model."""

    def fit_transform(self, X: Any, y: Any = None, tables: Tables = None, mode: str = "fit") -> Any:
        """In the mode "preview" nothing is written: a step with no program passes `X` through."""
        try:
            replay = self._replay(X, y, tables, may_write=mode != PREVIEW)
        except NothingFound as error:
            warnings.warn(f"{error} The step adds nothing.", stacklevel=2)
            replay = ProgramTransformer()
        self.transformer_ = replay or ProgramTransformer()
        self.source_ = "".join(program.source for program in self.transformer_.programs)
        self.pending_ = []
        if replay is None:
            sides = {n: as_frame(t) for n, t in {**(self.tables or {}), **(tables or {})}.items()}
            self.pending_ = self.operator.placeholders(Inputs(as_frame(named_as(X)), sides))
        out, self.levels_ = self._configured().fit_transform(X, y), None
        self.feature_names_in_ = self.transformer_.feature_names_in_
        self.n_features_in_ = self.transformer_.n_features_in_
        if self.operator.watched_column:
            self.levels_ = self._cells(X).drop_duplicates()
        return self._finished(X, out)

    def transform(self, X: Any, tables: Tables = None) -> Any:
        check_is_fitted(self)
        return self._finished(X, self._configured().transform(X, tables))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return self.transformer_.get_feature_names_out(input_features)

    @property
    def selector_(self) -> Any:
        """The output's columns as a skrub selector."""
        from skrub import selectors

        return selectors.cols(*self.get_feature_names_out())

    def _configured(self) -> ProgramTransformer:
        return self.transformer_.set_output(**getattr(self, "_sklearn_output_config", {}))

    def _cells(self, X: Any) -> pd.Series:
        """The watched column, in the type that it had in fitting."""
        name = find_column(self.operator.watched_column, self.transformer_.inputs_)
        return self.transformer_.schema_.read(named_as(X, [name])[[name]], "X", InputError)[name]

    def _finished(self, X: Any, out: Any) -> Any:
        if self.levels_ is not None:
            with Disclosure.of(self.transformer_.sandbox).errors():
                self.operator.check_replay(self.levels_, self._cells(X), self._cells(out))
        # Empty stand-ins for columns not yet written, so that later steps can name them.
        return (
            as_frame(out).assign(**dict.fromkeys(self.pending_, np.nan)) if self.pending_ else out
        )


class OperatorResampler(Authored):
    """After `fit_resample`, `synthetic_` marks the new rows."""

    def fit_resample(self, X: Any, y: Any = None) -> tuple[Any, Any]:
        if (replay := self._replay(X, y, None)) is None:
            return X, y
        resampled = replay.fit_resample(X, y)
        self.feature_names_in_ = replay.feature_names_in_
        self.n_features_in_ = replay.n_features_in_
        self.source_, self.synthetic_ = replay.programs[0].source, replay.synthetic_
        return resampled


def _delegated(method: str) -> Any:
    def call(self: "TunedModel", X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, method)(X)

    call.__name__ = method
    return available_if(lambda self: hasattr(self.estimator, method))(call)


class TunedModel(Authored):
    """`estimator` with the best of the settings drawn from an author's ranges."""

    def fit(self, X: Any, y: Any, mode: str = "fit") -> Self:
        self.best_params_, self.choices_ = {}, {}
        if replay := self._replay(X, y, None, may_write=mode != PREVIEW):
            self.source_, self.best_params_ = replay.programs[0].source, replay.model_params
            self.choices_ = skrub_choices(replay.programs[0], self.estimator)
        self.estimator_ = clone(self.estimator).set_params(**self.best_params_).fit(X, y)
        return self

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    decision_function = _delegated("decision_function")

    def score(self, X: Any, y: Any, **params: Any) -> float:
        check_is_fitted(self)
        return self.estimator_.score(X, y, **params)

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    def __sklearn_tags__(self) -> Any:
        return replace(get_tags(self.estimator), array_api_support=False)
