"""The downstream model, which features are scored with: our blend, unless the user brings another."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import all_estimators

from sem_tools.blend.columns import ColumnEncoder
from sem_tools.blend.estimators import CELLS_PER_THREAD, Blend, BlendClassifier, BlendRegressor
from sem_tools.errors import InputError, SemToolsError
from sem_tools.evaluation.encoding import TableEncoder, TreeEncoder
from sem_tools.evaluation.target import Prediction
from sem_tools.problem import Task

# A fit looks for polars among the loaded modules, and fails if another thread is still loading it.
with suppress(ImportError):
    import polars  # noqa: F401

BLEND = (
    "early-stopped LightGBM, blended with an additive model and on small tables with kernel models; "
    "it encodes categories by their mean target, dates by their parts and text by its word pieces"
)
FAMILIES = {
    "linear": ("LogisticRegression", "Ridge"),
    "random_forest": ("RandomForestClassifier", "RandomForestRegressor"),
    "hist_gradient_boosting": ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor"),
}


def default_model(task: Task, **params: Any) -> Pipeline:
    """The default downstream model, as a pipeline that takes a frame.

    It blends early-stopped boosted trees with an additive model and, on small tables, kernel
    models, by their out-of-fold errors.

    Parameters
    ----------
    task : {"binary", "multiclass", "regression"}
    **params
        LightGBM's, for the trees, in place of those that are suited to the table.

    Examples
    --------
    >>> X = pd.DataFrame({"city": ["Oslo", "Lima"] * 30})
    >>> default_model("binary").fit(X, ["cold", "warm"] * 30).predict(X[:2]).tolist()
    ['cold', 'warm']
    """
    _lightgbm()
    blend = BlendRegressor() if task == "regression" else BlendClassifier()
    own = {name: params.pop(name) for name in blend.get_params() if name in params}
    return make_pipeline(
        TableEncoder(), blend.set_params(**{"booster_params": params or None, **own})
    )


def _plain_lightgbm(task: Task, params: dict[str, Any]) -> Any:
    settings = {"n_estimators": 200, "learning_rate": 0.05, "random_state": 0, "verbose": -1}
    repeatable = {"deterministic": True, "force_col_wise": True}
    booster = _lightgbm().LGBMRegressor if task == "regression" else _lightgbm().LGBMClassifier
    return booster(**{**settings, **repeatable, **params})


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise SemToolsError(
            "LightGBM needs the system's OpenMP library: install libgomp1 on Debian or Ubuntu, "
            "or run `brew install libomp` on macOS."
        ) from error
    return lightgbm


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

    @property
    def quick(self) -> "DownstreamModel":
        """A lighter model to screen with, if there is one."""
        if not isinstance(self.head, Blend) or self.head.quick:
            return self
        return replace(self, head=clone(self.head).set_params(quick=True))

    def tuned(self, params: dict[str, Any]) -> Any:
        """An unfitted copy of the head."""
        model = clone(self.head)
        _last_step(model)[0].set_params(**params)
        return model

    def fit(
        self,
        X: pd.DataFrame,
        y: np.ndarray,
        weights: np.ndarray | None,
        params: dict[str, Any],
        threads: int,
    ) -> Any:
        final = _last_step(model := self.tuned(params))[0]
        if _is_ours(final) and final.n_jobs is None:
            final.set_params(n_jobs=min(threads, 1 + X.size // CELLS_PER_THREAD))
        labels = y if self.labels is None else self.labels[y]
        return model.fit(X, labels, **weighted(model, weights))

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
        if _is_ours(model):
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
    if isinstance(estimator, str) and estimator.lower() == "auto":
        return DownstreamModel(ColumnEncoder(), default_model(task, **params)[-1], labels, BLEND)
    if isinstance(estimator, str) and estimator.lower() == "lightgbm":
        head = _plain_lightgbm(task, params)
        trees = f"LightGBM ({head.n_estimators} trees, learning rate {head.learning_rate})"
        return DownstreamModel(
            TreeEncoder(), head, labels, f"{trees}; skrub encodes dates and text"
        )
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


def weighted(model: Any, weights: np.ndarray | None) -> dict[str, np.ndarray]:
    """The arguments of `model.fit` that give these weights to its last step."""
    return {} if weights is None else {f"{_last_step(model)[1]}sample_weight": weights}


def _is_ours(model: Any) -> bool:
    return isinstance(model, Blend) or type(model).__module__.startswith("lightgbm")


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
            f"There is no estimator named {name!r}; use auto, lightgbm, {', '.join(FAMILIES)}, "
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
