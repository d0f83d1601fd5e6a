"""The features and the model together, shared by the product and its exports."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if


def _taking_tables(method: str) -> Any:
    def call(self: Any, X: Any, tables: Mapping[str, Any] | None = None, **params: Any) -> Any:
        """Side tables given here serve this call, in place of the pipeline's own."""
        if tables is None:
            return getattr(Pipeline, method)(self, X, **params)
        return getattr(self[1:], method)(self[0].transform(X, tables), **params)

    call.__name__ = method
    return available_if(lambda self: hasattr(self[-1], method))(call)


class FeaturePipeline(Pipeline):
    """A pipeline whose first step may add synthetic rows in `fit`, and may read side `tables`."""

    steps: list[tuple[str, Any]]

    def fit(
        self, X: Any, y: Any = None, tables: Mapping[str, Any] | None = None, **params: Any
    ) -> Self:
        if not hasattr(self[0], "fit_resample") or len(self) == 1:
            return super().fit(X, y, **params)
        rows, labels = self[0].fit_resample(X, y, tables)
        made = len(rows) - len(y)
        for name in [name for name in params if name.endswith("sample_weight") and made]:
            params[name] = np.append(params[name], np.full(made, np.mean(params[name])))
        rest = Pipeline(self.steps[1:]).fit(rows, labels if made else y, **params)
        self.steps = [self.steps[0], *rest.steps]
        return self

    predict = _taking_tables("predict")
    predict_proba = _taking_tables("predict_proba")
    predict_log_proba = _taking_tables("predict_log_proba")
    decision_function = _taking_tables("decision_function")

    def with_tables(self, tables: Mapping[str, Any]) -> Self:
        """From now on, predict with these side tables in place of those that it was fitted with."""
        self[0].load(tables)
        return self
