"""Explains a score: overfitting, what each feature contributes, and where the errors lie."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sem_tools.evaluation.evaluator import Evaluator, FoldResult, model_input
from sem_tools.parallel import parallel_map
from sem_tools.tables.profile import quoted

SAMPLED_ROWS = 1500
MAX_EXPLAINED_FEATURES = 40
MAX_SLICED_COLUMNS = 100


class Diagnostics(BaseModel):
    train_gap: float
    """The score on training rows less the score on validation rows."""
    permutation_importance: dict[str, float]
    """The score lost on validation rows when a feature is shuffled."""
    worst_slices: list[str]


def diagnose(evaluator: Evaluator, results: Sequence[FoldResult]) -> Diagnostics:
    per_fold = parallel_map(lambda f: _probe(evaluator, results[f], f), range(len(results)))
    gap, *lost = np.nan_to_num(pd.DataFrame(per_fold).mean().to_numpy()).tolist()
    return Diagnostics(
        train_gap=gap,
        permutation_importance=dict(zip(_explained(results[0]), lost, strict=False)),
        worst_slices=_worst_slices(evaluator, results),
    )


def _explained(result: FoldResult) -> list[str]:
    return [name for name in result.part.reasons if name in result.encoded][:MAX_EXPLAINED_FEATURES]


def _probe(evaluator: Evaluator, result: FoldResult, fold: int) -> list[float]:
    generator, model = np.random.default_rng(fold), evaluator.data.goal.model
    train_rows, valid_rows = evaluator.folds[fold]
    seen, unseen = (generator.permutation(len(r))[:SAMPLED_ROWS] for r in (train_rows, valid_rows))
    valid = model_input(result.encoded, 1).iloc[unseen].reset_index(drop=True)
    owners = np.repeat(list(result.encoded), [v.shape[1] for _, v in result.encoded.values()])
    frames = [model_input(result.encoded, 0).iloc[seen]]
    for name in _explained(result):
        shuffled = valid.loc[:, owners == name].sample(frac=1, random_state=fold, ignore_index=True)
        frames.append(valid.assign(**dict(shuffled.items())))
    predicted = model.predict(result.model, pd.concat(frames, ignore_index=True))
    blocks = np.split(np.arange(len(predicted.values)), np.cumsum([len(f) for f in frames])[:-1])
    (on_train,) = evaluator.measure(predicted[blocks[0]], train_rows[seen])
    (intact,) = evaluator.measure(result.prediction[unseen], valid_rows[unseen])
    lost = [intact - evaluator.measure(predicted[b], valid_rows[unseen])[0] for b in blocks[1:]]
    return [on_train - result.score.value, *lost]


def residuals(evaluator: Evaluator, results: Sequence[FoldResult]) -> tuple[np.ndarray, np.ndarray]:
    """The validated rows, and for each the truth less the prediction: a column for each class."""
    target = evaluator.data.goal.target
    rows = np.concatenate([fold.valid for fold in evaluator.folds[: len(results)]])
    predicted = np.concatenate([result.prediction.values for result in results])
    if target.labels is None:
        return rows, (target.values[rows] - predicted)[:, None]
    errors = np.eye(len(target.labels))[target.values[rows]] - predicted
    return rows, errors[:, 1:] if target.task == "binary" else errors


def _worst_slices(evaluator: Evaluator, results: Sequence[FoldResult]) -> list[str]:
    rows, errors = residuals(evaluator, results)
    rows, losses = rows[:10_000], (errors[:10_000] ** 2).sum(axis=1)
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
            worst.append((excess[level], f"{text} on {sizes[level] / len(rows):.0%} of rows"))
    return [text for excess, text in sorted(worst, reverse=True)[:3] if excess > 1.2]
