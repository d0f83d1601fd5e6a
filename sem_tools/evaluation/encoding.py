"""How the default model sees a frame."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted

from sem_tools.blocks.lookups import as_text
from sem_tools.errors import InputError
from sem_tools.programs.chain import TableTransformer, named_as
from sem_tools.programs.inferring import infer_schema, text_date_formats
from sem_tools.tables.columns import MAX_CATEGORY_LEVELS, kind_of, listed
from sem_tools.tables.frames import as_frame, parse_dates

DESCRIPTION = (
    f"text with up to {MAX_CATEGORY_LEVELS} levels becomes a category, other text 30 character "
    "n-gram components, dates their parts; missing values are handled"
)


class TreeEncoder(TableTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """skrub's encoding for boosted trees, column by column.

    Numbers and plain categories go around `TableVectorizer`, whose cleaning of them takes longer
    than fitting the model.
    """

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> pd.DataFrame:
        df = as_frame(named_as(X, least_rows=1))
        if y is not None:  # LightGBM takes a frame's labels unchecked, and a missing one as 0.
            check_consistent_length(df, check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        for name, date_format in (formats := text_date_formats(df)).items():
            df[name] = parse_dates(df[name], date_format)
        schema = infer_schema(df, formats).fitted(df)
        # The encoder has its own levels, and a step before it has had its say on gaps.
        self.schema_ = replace(schema, categories={}, gaps={})
        self.lost_levels_ = {name: gap for name, gap in schema.gaps.items() if isinstance(gap, str)}
        self.feature_names_in_, self.n_features_in_ = np.array(list(df), object), df.shape[1]
        self.encoders_ = {name: _encoder_for(column) for name, column in df.items()}
        self.categorical_ = set(schema.categories)
        parts = self._encoded(df, "fit_transform")
        self.input_to_outputs_ = {name: list(part) for name, part in parts.items()}
        return _side_by_side(parts, X, len(df))

    def transform(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        given = named_as(X, self.encoders_)
        if missing := [name for name in self.encoders_ if name not in given]:
            raise InputError(f"X lacks the columns {listed(missing)}.")
        df = self.schema_.read(given[list(self.encoders_)], "X", InputError)
        df = df.fillna(self.lost_levels_) if self.lost_levels_ else df
        return _side_by_side(self._encoded(df, "transform"), X, len(df))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([n for names in self.input_to_outputs_.values() for n in names], object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """The output stays in pandas, because LightGBM aborts on polars' categories."""
        return self

    def _encoded(self, df: pd.DataFrame, method: str) -> dict[str, dict[str, Any]]:
        encoded = {}
        for place, (name, column) in enumerate(df.items()):
            if self.schema_.types[name] is None:  # The model learned nothing from an empty column.
                parts = [np.full(len(df), np.nan, np.float32)]
            elif (encoder := self.encoders_[name]) is None:
                parts = [column.to_numpy(np.float32, na_value=np.nan)]
            elif isinstance(encoder, pd.Index):
                parts = [pd.Categorical.from_codes(encoder.get_indexer(as_text(column)), encoder)]
            else:
                cells = as_text(column).astype("category") if name in self.categorical_ else column
                parts = [p.array for _, p in getattr(encoder, method)(cells.to_frame(name)).items()]
            # LightGBM refuses many characters in names, and gives them no meaning.
            encoded[name] = {f"c{place}_{i}": part for i, part in enumerate(parts)}
        return encoded


def _encoder_for(column: pd.Series) -> Any:
    kind = kind_of(column)
    if kind == "number":
        return None
    if kind == "category":
        return pd.Index(as_text(column.dropna().drop_duplicates())).unique().sort_values()
    from skrub import StringEncoder, TableVectorizer, ToCategorical

    return TableVectorizer(
        low_cardinality=ToCategorical(), high_cardinality=StringEncoder(random_state=0)
    )


def _side_by_side(parts: dict[str, dict[str, Any]], X: Any, rows: int) -> pd.DataFrame:
    columns = {name: values for part in parts.values() for name, values in part.items()}
    index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(rows)
    return pd.DataFrame(columns, index=index, copy=False)
