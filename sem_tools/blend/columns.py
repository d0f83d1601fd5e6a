"""Turns each column of a table into numbers and categories, without looking at labels."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from sem_tools.blocks.arithmetic import number, on_one_scale
from sem_tools.blocks.lookups import as_text
from sem_tools.blocks.scorecard import SCORED_LEVELS
from sem_tools.blocks.words import piece_table
from sem_tools.programs.chain import TableTransformer, named_as
from sem_tools.tables.frames import as_frame, parse_dates, thinned

COMPONENT_ROWS = 3000
PROSE_COMPONENTS = 30
NAME_COMPONENTS = 8


class ColumnEncoder(TableTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """`date_formats` names the columns of text that hold dates."""

    def __init__(self, date_formats: Mapping[str, str] | None = None) -> None:
        self.date_formats = date_formats

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> pd.DataFrame:
        df = self._read(X, is_fit=True)
        self.feature_names_in_, self.n_features_in_ = np.array(list(df), object), df.shape[1]
        self.encoders_ = {name: self._fit_column(column) for name, column in df.items()}
        encoded, self.input_to_outputs_ = self._encoded(df, X)
        return encoded

    def transform(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self._encoded(self._read(X, is_fit=False), X)[0]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([n for names in self.input_to_outputs_.values() for n in names], object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """The output stays in pandas, whose categories the models take."""
        return self

    def _read(self, X: Any, is_fit: bool) -> pd.DataFrame:
        df = as_frame(named_as(X))
        for name, date_format in (self.date_formats or {}).items():
            if name in df and df[name].dtype.kind == "O":
                df[name] = parse_dates(df[name].astype("str"), date_format)
        return df if is_fit else df[list(self.encoders_)]

    def _fit_column(self, column: pd.Series) -> Any:
        if pd.api.types.is_numeric_dtype(column):
            return None
        if column.dtype.kind == "M":
            return DateParts()
        counts = as_text(column).value_counts()
        if len(counts) <= SCORED_LEVELS:
            return counts.index.sort_values()
        return TextComponents(column, counts)

    def _encode_column(self, column: pd.Series, encoder: Any) -> list[Any]:
        if encoder is None:
            numbers = column if pd.api.types.is_numeric_dtype(column) else number(column)
            return [numbers.to_numpy(np.float32, na_value=np.nan)]
        if isinstance(encoder, pd.Index):
            return [as_category(column, encoder)]
        return encoder.parts(column)

    def _encoded(self, df: pd.DataFrame, X: Any) -> tuple[pd.DataFrame, dict[str, list[str]]]:
        outputs, columns = {}, dict[str, Any]()
        for place, (name, column) in enumerate(df.items()):
            # LightGBM refuses many characters in names, and gives them no meaning.
            parts = enumerate(self._encode_column(column, self.encoders_[name]))
            columns |= (named := {f"c{place}_{i}": part for i, part in parts})
            outputs[name] = list(named)
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(df))
        return pd.DataFrame(columns, index=index), outputs


def as_category(column: pd.Series, levels: pd.Index) -> pd.Categorical:
    codes, distinct = pd.factorize(as_text(column))
    return pd.Categorical.from_codes(np.append(levels.get_indexer(distinct), -1)[codes], levels)


class DateParts:
    """Those that most encoders give. A weekday is left to the features, where any model gets it."""

    def parts(self, column: pd.Series) -> list[Any]:
        (times, day), dates = on_one_scale(column), pd.to_datetime(column).dt
        parts = (times / day, dates.month, dates.day, dates.hour)
        return [np.asarray(part, np.float32) for part in parts]


class TextComponents:
    """The values that recur as a category and, unless those say all, the leading word pieces."""

    def __init__(self, column: pd.Series, counts: pd.Series) -> None:
        self.levels = counts.index[counts > 1].sort_values()
        sample = thinned(column, COMPONENT_ROWS)
        is_prose = as_text(sample).str.count(r"\S+").mean() > 3
        self.rarity = None
        if is_prose or (counts == 1).sum() > len(column) / 50:
            table, self.rarity = piece_table(sample)
            count = PROSE_COMPONENTS if is_prose else NAME_COMPONENTS
            found = randomized_svd(table.astype(np.float32), count, n_iter=2, random_state=0)
            self.components = found[2].T

    def parts(self, column: pd.Series) -> list[Any]:
        parts: list[Any] = [as_category(column, self.levels)]
        if self.rarity is not None:
            parts += list((piece_table(column, self.rarity)[0] @ self.components).T.astype("f4"))
        return parts
