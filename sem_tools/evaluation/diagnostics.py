"""Explains a score: overfitting, what each feature contributes, and where the errors lie."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sem_tools.parallel import parallel_map
from sem_tools.tables.profile import quoted

if TYPE_CHECKING:  # These load scikit-learn, which showing a study does not need.
    from sem_tools.evaluation.evaluator import Evaluator, FoldResult

SAMPLED_ROWS = 3000
MAX_EXPLAINED_FEATURES, FEATURES_AT_ONCE = 120, 40
MAX_SLICED_COLUMNS = 100


class Diagnostics(BaseModel):
    train_gap: float
    """The score on training rows less the score on validation rows."""
    permutation_importance: dict[str, float]
    """The score lost on validation rows when a feature is shuffled."""
    worst_slices: list[str]
    models: list[str] = []
    """Features that are really models of most other columns."""


def diagnose(evaluator: "Evaluator", results: Sequence["FoldResult"]) -> Diagnostics:
    def probe(fold: int) -> tuple[float, dict[str, float]]:
        result = results[fold]
        return _train_gap(evaluator, result, fold), importances(evaluator, result, fold)

    gaps, lost = zip(*parallel_map(probe, range(len(results))), strict=True)
    return Diagnostics(
        train_gap=float(np.nan_to_num(np.mean(gaps))),
        permutation_importance=pd.DataFrame(lost).mean().fillna(0).to_dict(),
        worst_slices=_worst_slices(evaluator, results),
    )


def importances(
    evaluator: "Evaluator", result: "FoldResult", fold: int, names: Sequence[str] | None = None
) -> dict[str, float]:
    """For each feature, the score lost on one fold when it is shuffled."""
    from sem_tools.evaluation.evaluator import model_input

    names = [name for name in names or result.part.reasons if name in result.encoded]
    if len(names) > FEATURES_AT_ONCE:
        parts = names[:FEATURES_AT_ONCE], names[FEATURES_AT_ONCE:MAX_EXPLAINED_FEATURES]
        return {n: v for p in parts for n, v in importances(evaluator, result, fold, p).items()}
    if not names:
        return {}
    generator, valid_rows = np.random.default_rng(fold), evaluator.folds[fold].valid
    some = generator.permutation(len(valid_rows))[:SAMPLED_ROWS]
    shuffled, repeated = generator.permutation(some), np.tile(some, len(names))
    encoded = {}
    for name, (_, columns) in result.encoded.items():
        is_own = np.repeat([name == other for other in names], len(some))
        order = np.where(is_own, np.tile(shuffled, len(names)), repeated)
        encoded[name] = (columns, {c: cells.take(order) for c, cells in columns.items()})
    predicted = evaluator.model.predict(result.model, model_input(encoded, 1))
    (intact,) = evaluator.measure(result.prediction[some], valid_rows[some])
    blocks = np.split(np.arange(len(repeated)), len(names))
    lost = (intact - evaluator.measure(predicted[block], valid_rows[some])[0] for block in blocks)
    return dict(zip(names, lost, strict=True))


def _train_gap(evaluator: "Evaluator", result: "FoldResult", fold: int) -> float:
    from sem_tools.evaluation.evaluator import model_input

    rows = evaluator.folds[fold].train
    some = np.random.default_rng(fold).permutation(len(rows))[:SAMPLED_ROWS]
    predicted = evaluator.model.predict(result.model, model_input(result.encoded, 0).iloc[some])
    return evaluator.measure(predicted, rows[some])[0] - result.score.value


def residuals(
    evaluator: "Evaluator", results: Sequence["FoldResult"]
) -> tuple[np.ndarray, np.ndarray]:
    """The validated rows, and for each the truth less the prediction: a column for each class."""
    target = evaluator.data.goal.target
    rows = np.concatenate([fold.valid for fold in evaluator.folds[: len(results)]])
    predicted = np.concatenate([result.prediction.values for result in results])
    if target.labels is None:
        return rows, (target.values[rows] - predicted)[:, None]
    errors = np.eye(len(target.labels))[target.values[rows]] - predicted
    return rows, errors[:, 1:] if target.task == "binary" else errors


def _worst_slices(evaluator: "Evaluator", results: Sequence["FoldResult"]) -> list[str]:
    rows, errors = residuals(evaluator, results)
    rows, errors = rows[:10_000], errors[:10_000]
    losses = (errors**2).sum(axis=1)
    spread = evaluator.data.goal.target.values[rows].var()
    worst = []
    for name, column in evaluator.data.X.iloc[rows, :MAX_SLICED_COLUMNS].items():
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        labels = [f"= {quoted(level)}" for level in levels[:30]]
        if len(levels) > 30 and pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(float, na_value=np.nan)
            low, high = np.nanquantile(values, [0.1, 0.9], method="nearest")
            codes, labels = (
                (values < low) + 2 * (values > high),
                ["", f"< {low:.4g}", f"> {high:.4g}"],
            )
        sizes, sums = np.bincount(codes), np.bincount(codes, losses)
        fit = (sizes >= max(20, len(rows) // 50)) & (sizes < len(rows) / 2)
        if len(sizes) <= len(labels) and fit.any() and losses.mean() > 1e-6 * spread:
            excess = np.where(fit, sums / sizes.clip(1) / losses.mean(), 0)
            level = int(excess.argmax())
            text = f"{quoted(name)} {labels[level]}: {excess[level]:.1f}x the mean squared error"
            text += f" on {sizes[level] / len(rows):.0%} of rows, "
            worst.append((excess[level], text + _direction(evaluator, errors[codes == level])))
    return [text for excess, text in sorted(worst, reverse=True)[:3] if excess > 1.2]


def _direction(evaluator: "Evaluator", errors: np.ndarray) -> str:
    """Which way a slice's predictions miss, if that is beyond chance."""
    worst = int(np.abs(errors.mean(axis=0)).argmax())
    if abs(mean := errors[:, worst].mean()) <= 2 * errors[:, worst].std() / len(errors) ** 0.5:
        return "in no one direction"
    target = evaluator.data.goal.target
    what = quoted(target.labels[worst]) if errors.shape[1] > 1 else "the target"  # type: ignore[index]
    return f"where {what} is predicted {abs(mean):.3g} too {'low' if mean > 0 else 'high'}"
