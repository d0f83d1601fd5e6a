"""The downstream model, which features are scored with: LightGBM unless the user brings another."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import all_estimators

from sem_tools.errors import InputError, SemToolsError
from sem_tools.evaluation import encoding
from sem_tools.evaluation.metrics import Prediction
from sem_tools.problem import Task

# A fit looks for polars among the loaded modules, and fails if another thread is still loading it.
with suppress(ImportError):
    import polars  # noqa: F401

CELLS_PER_THREAD = 300_000  # Below this, threads spend their time waiting for each other.
FAMILIES = {
    "linear": ("LogisticRegression", "Ridge"),
    "random_forest": ("RandomForestClassifier", "RandomForestRegressor"),
    "hist_gradient_boosting": ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor"),
}


def default_model(task: Task, **params: Any) -> Pipeline:
    """The default downstream model, as a pipeline that takes a frame.

    Parameters
    ----------
    task : {"binary", "multiclass", "regression"}
    **params
        LightGBM's, in place of ours.

    Examples
    --------
    >>> X = pd.DataFrame({"city": ["Oslo", "Lima"] * 30})
    >>> default_model("binary").fit(X, ["cold", "warm"] * 30).predict(X[:2]).tolist()
    ['cold', 'warm']
    """
    try:
        from lightgbm import LGBMClassifier, LGBMRegressor
    except OSError as error:
        raise SemToolsError(
            "LightGBM needs the system's OpenMP library: install libgomp1 on Debian or Ubuntu, "
            "or run `brew install libomp` on macOS."
        ) from error

    settings = {"n_estimators": 200, "learning_rate": 0.05, "random_state": 0, "verbose": -1}
    repeatable = {"deterministic": True, "force_col_wise": True}
    booster = LGBMRegressor if task == "regression" else LGBMClassifier
    return make_pipeline(encoding.TreeEncoder(), booster(**{**settings, **repeatable, **params}))


@dataclass(frozen=True)
class DownstreamModel:
    """A model in two parts. The encoder treats each column alone, so its output can be cached."""

    encoder: Any | None
    head: Any
    labels: np.ndarray | None
    description: str

    @property
    def estimator(self) -> Any:
        """The last step, which is the one that sem_choose tunes."""
        return _last_step(self.head)[0]

    def fit(
        self,
        X: pd.DataFrame,
        y: np.ndarray,
        weights: np.ndarray | None,
        params: dict[str, Any],
        threads: int,
    ) -> Any:
        model = clone(self.head)
        final, prefix = _last_step(model)
        final.set_params(**params)
        if type(final).__module__.startswith("lightgbm") and final.n_jobs is None:
            final.set_params(n_jobs=min(threads, 1 + X.size // CELLS_PER_THREAD))
        extra = {} if weights is None else {f"{prefix}sample_weight": weights}
        return model.fit(X, y if self.labels is None else self.labels[y], **extra)

    def predict(self, model: Any, X: Any) -> Prediction:
        if self.labels is None:
            return Prediction(np.ravel(model.predict(X)).astype(float))
        codes = self._codes(model.classes_)

        if hasattr(model, "predict_proba"):
            found = np.asarray(model.predict_proba(X))[:, : len(codes)]
        else:
            margins = model.decision_function(X)
            found = softmax(np.c_[0 * margins, margins] if margins.ndim == 1 else margins, axis=1)
        scores = np.zeros((len(found), len(self.labels)))
        scores[:, codes] = found
        if type(model).__module__.startswith("lightgbm"):
            return Prediction(scores, scores.argmax(axis=1))
        # Another model may have a threshold of its own.
        return Prediction(scores, self._codes(model.predict(X)))

    def _codes(self, labels: Any) -> np.ndarray:
        known = pd.Index(self.labels)
        given = pd.Index(np.ravel(labels))
        return known.get_indexer(given.astype("str") if known.dtype == "str" else given)


def choose_model(
    estimator: Any, params: dict[str, Any], task: Task, labels: np.ndarray | None
) -> DownstreamModel:
    """From a name, a bare estimator (skrub encodes for it) or a pipeline (used as it is)."""
    if isinstance(estimator, str) and estimator.lower() == "lightgbm":
        encoder, head = default_model(task, **params)
        trees = f"LightGBM ({head.n_estimators} trees, learning rate {head.learning_rate})"
        return DownstreamModel(encoder, head, labels, f"{trees}; {encoding.DESCRIPTION}")
    model = _named(estimator, params, task) if isinstance(estimator, str) else estimator
    if isinstance(model, type) or not hasattr(model, "get_params"):
        raise InputError("`estimator` must be a scikit-learn estimator, such as Ridge().")
    if is_classifier(model) == (task == "regression"):
        raise InputError(f"{type(model).__name__} does not suit a {task} task; set `task`.")
    described = " ".join(repr(model).split())[:300]
    if isinstance(model, Pipeline):
        return DownstreamModel(
            None, _seeded(model), labels, f"{described}, given the frame as it is"
        )
    from skrub import tabular_pipeline

    pipeline = _seeded(tabular_pipeline(model))
    return DownstreamModel(
        pipeline[0], pipeline[1:], labels, f"{described}, in skrub.tabular_pipeline"
    )


def _last_step(model: Any) -> tuple[Any, str]:
    prefix = ""
    while isinstance(model, Pipeline):
        prefix, model = f"{prefix}{model.steps[-1][0]}__", model[-1]
    return model, prefix


def _named(name: str, params: dict[str, Any], task: Task) -> Any:
    wanted = FAMILIES[name][task == "regression"] if name in FAMILIES else name
    known = dict(all_estimators(["classifier", "regressor"]))
    if wanted not in known:
        raise InputError(
            f"There is no estimator named {name!r}; use lightgbm, {', '.join(FAMILIES)}, "
            "or a scikit-learn class name."
        )
    try:
        return known[wanted](**params)
    except TypeError as error:
        raise InputError(f"{wanted} cannot be built: {error}") from error


def _seeded(model: Any) -> Any:
    """A copy whose chance is fixed, so that a paired difference comes from the features alone."""
    unset = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
    return clone(model).set_params(**dict.fromkeys(unset, 0))
