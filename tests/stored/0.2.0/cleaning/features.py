"""A scikit-learn transformer written by sem-tools, which it does not need.

    features = Features()
    model.fit(features.fit_transform(X_train, y_train), y_train)
    model.predict(features.transform(X_new))

It also works as a step of a Pipeline. What each program learned is in `features.states_`.
"""

# No target was given: call fit_transform(X) with no y.

import inspect
import numpy as np
import pandas as pd
from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import field
from sklearn.base import BaseEstimator
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted
from typing import Any
from typing import Self

EXPORT_FORMAT = 1


# ---- sem_fillna ----

FEATURES = {
    "city": "Missing city is predicted from the rows that have it.",
}


def fit(df):
    return {
        "city": fit_filler(df, "city", ["zip", "size", "kind"], existing_only=False),
    }


def transform(df, state):
    return pd.DataFrame({
        "city": fill(df, state["city"]),
    }, index=df.index)


# ---- sem_refine ----

FEATURES_2 = {
    "kind": "Variants in case, punctuation or spelling take their commonest form.",
}


def fit_2(df):
    return {
        "kind": fit_canonical(df["kind"]),
    }


def transform_2(df, state):
    return pd.DataFrame({
        "kind": canonical(df["kind"], state["kind"]),
    }, index=df.index)


# ---- sem_clean ----

FEATURES_3 = {"size": "Some cells carry their unit."}
def transform_3(df):
    return pd.DataFrame({"size": df["size"].str.removesuffix(" sqm")})


# ---- Support code: the same source that the study ran ----


def number(column: pd.Series) -> pd.Series:
    """The column as floats; what is not a finite number is missing."""
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    return pd.Series(np.where(np.isinf(values), np.nan, values), index=column.index)


FILLER_ROWS = 20_000


FILLER_CLASSES = 300


FILL_BATCH_ROWS = 20_000


def fit_filler(
    df: pd.DataFrame, column: str, inputs: Sequence[str], existing_only: bool = False
) -> dict[str, Any]:
    """In fit: a linear model on words for a text column, boosted trees for a number."""
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    known = df[df[column].notna()]
    known = known.iloc[:: max(1, -(-len(known) // FILLER_ROWS))]
    y, numeric = known[column], pd.api.types.is_numeric_dtype(df[column])
    filler: dict[str, Any] = {"column": column, "inputs": list(inputs), "levels": y.mode()[:1]}
    inputs = filler["inputs"] = [name for name in inputs if known[name].nunique() > 1]
    if y.nunique() < 2 or not inputs:
        return filler
    quantities = [name for name in inputs if pd.api.types.is_numeric_dtype(known[name])]
    if numeric and y.nunique() > 2:
        y = number(y).fillna(number(y).median())
        filler["means"] = {
            name: y.groupby(known[name].astype("str")).agg(["mean", "size"])
            for name in inputs
            if name not in quantities
        }
        filler["model"] = HistGradientBoostingRegressor(random_state=0).fit(
            _quantities(known, filler), y
        )
        filler["whole"] = bool((y % 1 == 0).all())
        filler["existing"] = np.unique(y) if existing_only else None
        return filler
    filler["edges"] = {
        n: number(known[n]).quantile(np.arange(1, 10) / 10).to_numpy() for n in quantities
    }
    filler["levels"] = pd.Series(y.value_counts().index[:FILLER_CLASSES])
    codes = pd.Index(filler["levels"]).get_indexer(y)
    filler["words"] = TfidfVectorizer(analyzer=str.split, sublinear_tf=True)
    counts = filler["words"].fit_transform(_row_words(known[codes >= 0], filler))
    filler["model"] = LinearSVC(random_state=0).fit(counts, codes[codes >= 0])
    return filler


def fill(df: pd.DataFrame, filler: dict[str, Any]) -> pd.Series:
    """In transform: the column with its missing cells predicted, and its known cells untouched."""
    cells = df[filler["column"]]
    gaps = np.flatnonzero(cells.isna())
    if len(gaps) == 0 or filler["levels"].empty:
        return cells
    batches = np.array_split(gaps, -(-len(gaps) // FILL_BATCH_ROWS))
    guesses = np.concatenate([_guesses(df.iloc[rows], filler) for rows in batches])
    fits = "means" not in filler or filler["whole"] or pd.api.types.is_float_dtype(cells)
    filled = cells.astype(object)
    filled.iloc[gaps] = guesses
    keep_dtype = (
        fits and len(gaps) < len(cells) and not isinstance(cells.dtype, pd.CategoricalDtype)
    )
    return filled.astype(cells.dtype) if keep_dtype else filled.infer_objects()


def _guesses(rows: pd.DataFrame, filler: dict[str, Any]) -> np.ndarray:
    levels = filler["levels"].to_numpy(object)
    if "model" not in filler:
        return np.repeat(levels, len(rows))
    if "words" in filler:
        return levels[filler["model"].predict(filler["words"].transform(_row_words(rows, filler)))]
    guesses, existing = filler["model"].predict(_quantities(rows, filler)), filler["existing"]
    if existing is not None:
        return existing[np.searchsorted((existing[1:] + existing[:-1]) / 2, guesses)]
    return guesses.round() if filler["whole"] else guesses


def _quantities(rows: pd.DataFrame, filler: dict[str, Any]) -> np.ndarray:
    """Numbers as they are, and common levels as the mean of the column being filled."""
    common = {name: means["mean"][means["size"] >= 5] for name, means in filler["means"].items()}
    columns = [
        rows[n].astype("str").map(common[n]) if n in common else rows[n] for n in filler["inputs"]
    ]
    return np.column_stack([number(column).fillna(-1e30) for column in columns])


def _row_words(rows: pd.DataFrame, filler: dict[str, Any]) -> list[str]:
    """Each row as words tagged with their column; a cell's first word and whole text count too."""
    tagged = []
    for place, name in enumerate(filler["inputs"]):
        cells = rows[name]
        if name in filler["edges"]:
            cells = pd.Series(np.searchsorted(filler["edges"][name], number(cells)))
        texts = cells.astype("str").fillna("").str.lower().str.slice(0, 500)
        split = texts.str.findall(r"\w+")
        tagged.append(
            [
                " ".join(
                    f"{place}:{w}" for w in [*words, *[f"^{words[:1]}"] * 3, "=" + "_".join(words)]
                )
                for words in split
            ]
        )
    return [" ".join(parts) for parts in zip(*tagged, strict=True)]


COMMON_SPELLINGS = 2000


SPELLING_BATCH = 5000


TYPO_EDITS = 2


def fingerprint(values: pd.Series) -> pd.Series:
    """Text without its case, accents, spaces and punctuation. Marks that carry meaning stay."""
    plain = values.astype("str").str.normalize("NFKD").str.casefold()
    plain = plain.str.replace("[\u0300-\u036f]", "", regex=True)
    separators = r"(?<![\d])[\s.,/_'\"!?;:()]+|[\s.,/_'\"!?;:()]+(?![\d])|(?<=[^\W\d])-(?=[^\W\d])"
    short = plain.str.replace(separators, "", regex=True)
    return short.where(short != "", plain)


def fit_canonical(values: pd.Series, similarity: float = 0.85) -> dict[str, Any]:
    """In fit: each value's commonest spelling, and the common values that typos are drawn to."""
    counts = (
        values.astype("str").value_counts().sort_index().sort_values(ascending=False, kind="stable")
    )
    keys = fingerprint(counts.index.to_series())
    spellings = counts.index.to_series().groupby(keys, sort=False).first()
    totals = counts.groupby(keys, sort=False).sum().sort_values(ascending=False, kind="stable")
    common = totals[totals >= 4][:COMMON_SPELLINGS]
    return {"spellings": spellings, "totals": totals, "common": common, "similarity": similarity}


def canonical(values: pd.Series, fitted: dict[str, Any]) -> pd.Series:
    """In transform: each value's canonical form. One that is like nothing known stays as it is."""
    codes, distinct = pd.factorize(values.astype("str"))
    keys = fingerprint(pd.Series(distinct))
    found = nearest_common(keys, fitted).fillna(keys).map(fitted["spellings"])
    spelled = found.astype("str").fillna(pd.Series(distinct))
    return spelled.reindex(codes).set_axis(values.index)


def nearest_common(keys: pd.Series, fitted: dict[str, Any]) -> pd.Series:
    """For each key, a far commoner one that is nearly the same and has the same digits."""
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cdist

    common, found = fitted["common"], np.full(len(keys), None, dtype=object)
    if common.empty:
        return pd.Series(found, index=keys.index, dtype="str")
    names, counts = common.index.to_numpy(object), common.to_numpy()
    own_counts = keys.map(fitted["totals"]).fillna(0).to_numpy(float)
    digits, common_digits = (
        texts.str.replace(r"\D", "", regex=True).to_numpy(object) for texts in (keys, common.index)
    )
    for start in range(0, len(keys), SPELLING_BATCH):
        rows = np.arange(start, min(start + SPELLING_BATCH, len(keys)))
        scores = cdist(
            keys.iloc[rows].tolist(),
            names,
            scorer=OSA.normalized_similarity,
            score_cutoff=fitted["similarity"],
        )
        scores[counts < 4 * own_counts[rows, None]] = 0
        best = scores.argmax(axis=1)
        close = (scores.max(axis=1) > 0) & (digits[rows] == common_digits[best])
        pairs = zip(keys.iloc[rows[close]], names[best[close]], strict=True)
        close[close] = [OSA.distance(key, name) <= TYPO_EDITS for key, name in pairs]
        found[rows[close]] = names[best[close]]
    return pd.Series(found, index=keys.index, dtype="str")


def as_frame(data: Any) -> pd.DataFrame:
    """Return `data` (pandas, polars or an array) as a new pandas frame with unique text names."""
    frame = pd.DataFrame(data.to_pandas() if hasattr(data, "to_pandas") else data)
    names: dict[str, None] = {}
    for column in map(str, frame.columns):
        name, copies = column, 0
        while name in names:
            copies += 1
            name = f"{column}.{copies}"
        names[name] = None
    frame = frame.set_axis(list(names), axis=1).reset_index(drop=True)
    for name in frame.columns[frame.dtypes == "object"]:
        frame[name] = _with_one_type(frame[name])
    return frame


def _with_one_type(column: pd.Series) -> pd.Series:
    kind = pd.api.types.infer_dtype(column)
    if kind in ("floating", "mixed-integer-float", "decimal"):
        return column.astype("Float64").astype(float)
    if kind in ("integer", "boolean"):
        typed = pd.array(column.to_numpy())  # Beside a gap, convert_dtypes rounds long ids.
        return pd.Series(typed, column.index, name=column.name)
    if kind == "date":
        return pd.to_datetime(column)
    return column.astype("str")


def parse_dates(cells: pd.Series, date_format: str) -> pd.Series:
    zoned = cells.dropna().head(1).str.contains(r":\d\d.*(?:Z|[+-]\d\d:?\d\d)$").any()
    return pd.to_datetime(cells, format=date_format, utc=bool(zoned))


INNER_FOLDS = 5


@dataclass(frozen=True)
class Training:
    """What `fit` may know besides its rows. Groups and times are codes, one for each row."""

    y: pd.Series | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    seed: int = 0

    def inner_folds(self, rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Masks (learn from, fill in) that keep groups whole and learn from the past only."""
        if self.times is not None:
            part = np.searchsorted(np.sort(self.times), self.times) * 2 * INNER_FOLDS // rows
            return [(part < p, part == p) for p in np.unique(part)[1:]]
        units = np.arange(rows) if self.groups is None else pd.factorize(self.groups)[0]
        part = np.random.default_rng(self.seed).permutation(units.max() + 1)[units] % INNER_FOLDS
        return [(part != p, part == p) for p in np.unique(part)]


@dataclass(frozen=True)
class Step:
    """A program's parts. `history` names the side tables that `fit` must not see."""

    features: Mapping[str, str] = field(default_factory=dict)
    drop: Sequence[str] = ()
    prepare: Callable[..., Any] | None = None
    fit: Callable[..., Any] | None = None
    transform: Callable[..., Any] | None = None
    augment: Callable[..., Any] | None = None
    rows: int = 0
    params: Mapping[str, Any] = field(default_factory=dict)
    history: Sequence[str] = ()

    def prepared(self, df: pd.DataFrame) -> pd.DataFrame:
        """`df` with the columns of the label-free `prepare`, if the program has one."""
        return df if self.prepare is None else with_columns(df, self.prepare_columns(df))

    def prepare_columns(self, df: pd.DataFrame) -> pd.DataFrame:
        assert self.prepare is not None
        return _one_row_each(self.prepare(_own_copy(df)), df, "prepare")

    def fit_columns(
        self, df: pd.DataFrame, training: Training, tables: Mapping[str, pd.DataFrame]
    ) -> tuple[Any, pd.DataFrame]:
        """Fit, and return the state with the training rows' columns.

        A column that changes when the labels are shuffled is derived from them. Its training
        values are computed out of fold, so that no row is told its own label.
        """
        y = training.y
        state = self._learn(df, y, tables)
        columns = self.columns(df, state, tables)
        if y is None or self.fit is None or "y" not in inspect.signature(self.fit).parameters:
            return state, columns
        shuffled = y.sample(frac=1, random_state=training.seed)
        try:
            blind = self.columns(df, self._learn(df, shuffled, tables), tables)
            derived = [name for name in columns if not columns[name].equals(blind[name])]
        except Exception:  # A fit that needs the true labels depends on them.
            derived = list(columns)
        if derived:
            held_out = [
                self.columns(df[fill], self._learn(df[learn], y[learn], tables), tables)[
                    derived
                ].set_axis(df.index[fill])
                for learn, fill in training.inner_folds(len(df))
            ]
            columns[derived] = pd.concat(held_out).reindex(df.index)
        return state, columns

    def columns(
        self, df: pd.DataFrame, state: Any, tables: Mapping[str, pd.DataFrame]
    ) -> pd.DataFrame:
        """The declared features of `df`'s rows."""
        if self.transform is None:
            return pd.DataFrame(index=pd.RangeIndex(len(df)))
        result = _call(self.transform, df, state=state, tables=_own_copies(tables))
        out = _one_row_each(result, df, "transform")
        if missing := [name for name in self.features if name not in out]:
            raise ValueError(f"transform did not return {missing}, which FEATURES lists.")
        if unlisted := [name for name in out if name not in self.features and name not in df]:
            raise ValueError(f"transform returned {unlisted}: give each a reason in FEATURES.")
        out = out[list(self.features)]
        for name in out.select_dtypes("floating").columns.difference(df.columns):
            out[name] = out[name].replace([np.inf, -np.inf], np.nan)
        return out

    def new_rows(self, df: pd.DataFrame, training: Training) -> tuple[pd.DataFrame, Any]:
        """Synthetic rows with `df`'s columns and dtypes, and their labels."""
        if self.augment is None:
            return df[:0], None if training.y is None else training.y[:0]
        y = None if training.y is None else training.y.copy()
        made, labels = self.augment(
            _own_copy(df), y, self.rows, np.random.default_rng(training.seed)
        )
        made = pd.DataFrame(made)[list(df)].reset_index(drop=True)
        whole = made[df.select_dtypes("integer").columns].astype(float)
        if (whole % 1 > 0).any(axis=None):
            raise ValueError(f"{(whole % 1 > 0).any().idxmax()!r} must hold whole numbers.")
        labels = None if y is None else pd.Series(np.ravel(labels)).infer_objects()
        return made.astype(df.dtypes.to_dict()), labels

    def _learn(
        self, df: pd.DataFrame, y: pd.Series | None, tables: Mapping[str, pd.DataFrame]
    ) -> Any:
        if self.fit is None:
            return None
        static = {name: table for name, table in tables.items() if name not in self.history}
        labels = None if y is None else y.reset_index(drop=True)
        return _call(self.fit, df, y=labels, tables=_own_copies(static))


def with_columns(df: pd.DataFrame, columns: pd.DataFrame, drop: Sequence[str] = ()) -> pd.DataFrame:
    """`df` with `columns` put in place or appended, and without `drop`."""
    order = [name for name in dict.fromkeys([*df, *columns]) if name not in drop]
    kept = df.drop(columns=list(columns), errors="ignore")
    return pd.concat([kept, columns.set_axis(df.index)], axis=1)[order]


def _own_copy(df: pd.DataFrame) -> pd.DataFrame:
    # Row numbers restart at 0, because a row's place in the file can give its label away.
    return df.reset_index(drop=True)


def _own_copies(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    return {name: _own_copy(table) for name, table in tables.items()}


def _call(function: Callable[..., Any], df: pd.DataFrame, **offered: Any) -> Any:
    wanted = inspect.signature(function).parameters
    return function(_own_copy(df), **{name: offered[name] for name in offered if name in wanted})


def _one_row_each(result: Any, df: pd.DataFrame, function: str) -> pd.DataFrame:
    if not isinstance(result, pd.DataFrame | dict):
        raise TypeError(f"{function} must return a DataFrame, not {type(result).__name__}.")
    out = pd.DataFrame(result).rename(columns=str)
    if len(out) != len(df):
        raise ValueError(
            f"{function} returned {len(out)} rows for {len(df)}. Return one row for each: "
            "join with how='left' on unique keys, and do not filter."
        )
    if not out.index.equals(pd.RangeIndex(len(df))):
        raise ValueError(f"{function} must keep the rows' order and index.")
    if out.columns.has_duplicates:
        raise ValueError(f"{function} returned two columns of the same name.")
    return out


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
        self.states_, self.dropped_ = [], []
        for step in self.steps():
            state, columns = step.fit_columns(step.prepared(df), training, side)
            self.states_.append(state)
            self.dropped_.append(list(step.drop))
            df = with_columns(df, columns, step.drop)
        self.output_names_ = [name for name in df if name not in self.setup.hidden]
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


class Features(Chain):
    """Side tables, if the programs read any, go in `tables`: here, or fresh in `transform`."""

    setup = Setup(
        inputs=['zip', 'size', 'city', 'kind'],
    )

    def __init__(self, tables=None):
        self.tables = tables

    def steps(self):
        return [
            Step(features=FEATURES, fit=fit, transform=transform),
            Step(features=FEATURES_2, fit=fit_2, transform=transform_2),
            Step(features=FEATURES_3, transform=transform_3),
        ]
