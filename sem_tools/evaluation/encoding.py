"""How our own models see a frame, however its columns are typed."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, check_consistent_length

from sem_tools.blend.columns import ColumnEncoder
from sem_tools.blocks.lookups import as_text
from sem_tools.errors import InputError
from sem_tools.programs.chain import named_as
from sem_tools.programs.inferring import infer_schema, text_date_formats
from sem_tools.programs.schema import InputSchema
from sem_tools.tables.columns import kind_of, listed
from sem_tools.tables.frames import as_frame, with_dates


class TableEncoder(ColumnEncoder, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Finds text that holds dates, and brings later rows to the types that it was fitted on."""

    schema_: InputSchema
    lost_levels_: dict[str, str]

    def _read(self, X: Any, is_fit: bool) -> pd.DataFrame:
        if not is_fit:
            given = named_as(X, self.encoders_)
            if missing := [name for name in self.encoders_ if name not in given]:
                raise InputError(f"X lacks the columns {listed(missing)}.")
            df = self.schema_.read(given[list(self.encoders_)], "X", InputError)
            return df.fillna(self.lost_levels_) if self.lost_levels_ else df
        df = as_frame(named_as(X, least_rows=1))
        formats = {**text_date_formats(df), **(self.date_formats or {})}
        df = with_dates(df, formats)
        schema = infer_schema(df, formats).fitted(df)
        # The encoder has its own levels, and a step before it has had its say on gaps.
        self.schema_ = replace(schema, categories={}, gaps={})
        self.lost_levels_ = {name: gap for name, gap in schema.gaps.items() if isinstance(gap, str)}
        return df

    def _encode_column(self, column: pd.Series, encoder: Any) -> list[Any]:
        if self.schema_.types[column.name] is None:  # Nothing was learned from an empty column.
            return [np.full(len(column), np.nan, np.float32)]
        return super()._encode_column(column, encoder)


class TreeEncoder(TableEncoder, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """For plain LightGBM: skrub encodes dates, and text of many levels."""

    def fit_transform(self, X: Any, y: Any = None) -> pd.DataFrame:
        if y is not None:  # LightGBM takes a frame's labels unchecked, and a missing one as 0.
            labels = check_array(y, ensure_2d=False, dtype=None, input_name="y")
            check_consistent_length(named_as(X, least_rows=1), labels)
        return super().fit_transform(X)

    def _fit_column(self, column: pd.Series) -> Any:
        if kind_of(column) in ("number", "category"):
            return super()._fit_column(column)
        return _Vectorized(column)


class _Vectorized:
    def __init__(self, column: pd.Series) -> None:
        from skrub import StringEncoder, TableVectorizer, ToCategorical

        self.is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        self.vectorizer = TableVectorizer(
            low_cardinality=ToCategorical(), high_cardinality=StringEncoder(random_state=0)
        )
        self._fitted: pd.DataFrame | None = self.vectorizer.fit_transform(self._frame(column))

    def parts(self, column: pd.Series) -> list[Any]:
        """The first call is for the training rows, which fitting has encoded already."""
        encoded, self._fitted = self._fitted, None
        encoded = self.vectorizer.transform(self._frame(column)) if encoded is None else encoded
        return [part.array for _, part in encoded.items()]

    def _frame(self, column: pd.Series) -> pd.DataFrame:
        return (as_text(column).astype("category") if self.is_categorical else column).to_frame()
