"""The scikit-learn face of each operator: a transformer, a resampler or a tuned model."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sem_tools.errors import InputError, NothingFound, parse_arguments
from sem_tools.estimators.authored import Authored, Tables
from sem_tools.operators import Inputs, Operator
from sem_tools.operators.choose import skrub_choices
from sem_tools.programs.chain import named_as
from sem_tools.programs.transformer import ProgramTransformer
from sem_tools.tables.columns import find_column
from sem_tools.tables.disclosure import Disclosure
from sem_tools.tables.frames import as_frame

PREVIEW = "preview"


class OperatorTransformer(TransformerMixin, Authored, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """After `fit`, `source_` is the program, and `transform` calls no model."""

    def fit(self, X: Any, y: Any = None, tables: Tables = None) -> Self:
        self.fit_transform(X, y, tables)
        return self

    def fit_transform(self, X: Any, y: Any = None, tables: Tables = None, mode: str = "fit") -> Any:
        """In the mode "preview" nothing is written: a step with no program passes `X` through."""
        try:
            replay = self._replay(X, y, tables, may_write=mode != PREVIEW)
        except NothingFound as error:
            warnings.warn(f"{error} The step adds nothing.", stacklevel=2)
            replay = ProgramTransformer()
        self.transformer_ = replay or ProgramTransformer()
        self.source_ = "".join(program.source for program in self.transformer_.programs)
        sides = {n: as_frame(t) for n, t in {**(self.tables or {}), **(tables or {})}.items()}
        self.pending_ = [] if replay else self.operator.placeholders(Inputs(as_frame(X), sides))
        out, self.levels_ = self._configured().fit_transform(X, y), None
        if self.operator.watched_column:
            self.levels_ = self._cells(X).drop_duplicates()
        return self._finished(X, out)

    def transform(self, X: Any, tables: Tables = None) -> Any:
        check_is_fitted(self)
        return self._finished(X, self._configured().transform(X, tables))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return self.transformer_.get_feature_names_out()

    def set_output(self, *, transform: str | None = None) -> Self:
        """Give "pandas" or "polars". By default, polars gives polars and all else pandas."""
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}
        return self

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.transformer_.feature_names_in_

    @property
    def n_features_in_(self) -> int:
        return self.transformer_.n_features_in_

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
        self.feature_names_in_, self.n_features_in_ = (
            replay.feature_names_in_,
            replay.n_features_in_,
        )
        self.source_, self.synthetic_ = replay.programs[0].source, replay.synthetic_
        return resampled


class TunedModel(Authored):
    """`estimator` with the best of the settings drawn from an author's ranges."""

    def fit(self, X: Any, y: Any, mode: str = "fit") -> Self:
        self.best_params_, self.choices_ = {}, {}
        if replay := self._replay(X, y, None, may_write=mode != PREVIEW):
            self.source_, self.best_params_ = replay.programs[0].source, replay.model_params
            self.choices_ = skrub_choices(replay.programs[0], self.estimator)
        self.estimator_ = clone(self.estimator).set_params(**self.best_params_).fit(X, y)
        return self

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.estimator_.predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    def score(self, X: Any, y: Any) -> float:
        return self.estimator_.score(X, y)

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
        return get_tags(self.estimator)


FACES = {"columns": OperatorTransformer, "rows": OperatorResampler, "parameters": TunedModel}


def estimator_factory(kind: type[Operator]) -> Callable[..., Any]:
    """A function that takes the operator's arguments and `Authored`'s, and gives an estimator."""
    own = [p for p in inspect.signature(Authored).parameters.values() if p.name != "operator"]

    def make(instruction: str = "", **arguments: Any) -> Any:
        settings = {p.name: arguments.pop(p.name) for p in own if p.name in arguments}
        if (kind.returns == "parameters") != ("estimator" in settings):
            raise InputError(
                "`estimator` is the model to tune: sem_choose needs it, and no other takes it."
            )
        operator = parse_arguments(kind, {"instruction": instruction, **arguments})
        return FACES[kind.returns](operator, **settings)

    first, *rest = inspect.signature(kind).parameters.values()
    parameters = [
        first.replace(kind=first.POSITIONAL_OR_KEYWORD),
        *rest,
        *(p.replace(kind=p.KEYWORD_ONLY) for p in own),
    ]
    vars(make)["__signature__"] = inspect.Signature(parameters)
    make.__name__, make.__doc__ = kind.tool, f"{inspect.getdoc(kind)}\n\n{inspect.getdoc(Authored)}"
    return make
