"""How the default model sees a frame."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from sem_tools.tables.columns import MAX_CATEGORY_LEVELS, kind_of

DESCRIPTION = (
    f"text with up to {MAX_CATEGORY_LEVELS} levels becomes a category, other text 30 character "
    "n-gram components, dates their parts; missing values are handled"
)


class TreeEncoder(TransformerMixin, BaseEstimator):
    """skrub's encoding for boosted trees, column by column.

    Numbers and plain categories go around `TableVectorizer`, whose cleaning of them takes longer
    than fitting the model.
    """

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> pd.DataFrame:
        self.encoders_ = {name: _encoder_for(X[name]) for name in X}
        parts = {name: self._encoded(X[name], "fit_transform") for name in X}
        self.input_to_outputs_ = {name: list(part) for name, part in parts.items()}
        return _side_by_side(parts, X)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return _side_by_side({n: self._encoded(X[n], "transform") for n in self.encoders_}, X)

    def _encoded(self, column: pd.Series, method: str) -> dict[str, Any]:
        encoder, place = self.encoders_[column.name], list(self.encoders_).index(column.name)
        if encoder is None:
            parts = [column.to_numpy(np.float32, na_value=np.nan)]
        elif isinstance(encoder, pd.Index):
            parts = [pd.Categorical.from_codes(encoder.get_indexer(column.astype("str")), encoder)]
        else:
            parts = [part for _, part in getattr(encoder, method)(column.to_frame()).items()]
        # LightGBM refuses many characters in names, and gives them no meaning.
        return {f"c{place}_{i}": part for i, part in enumerate(parts)}


def _encoder_for(column: pd.Series) -> Any:
    kind = kind_of(column)
    if kind == "number":
        return None
    if kind == "category":
        return pd.Index(column.dropna().drop_duplicates().astype("str")).unique().sort_values()
    from skrub import StringEncoder, TableVectorizer, ToCategorical

    return TableVectorizer(
        low_cardinality=ToCategorical(), high_cardinality=StringEncoder(random_state=0)
    )


def _side_by_side(parts: dict[str, dict[str, Any]], X: pd.DataFrame) -> pd.DataFrame:
    columns = {name: values for part in parts.values() for name, values in part.items()}
    return pd.DataFrame(columns, index=X.index, copy=False)
