"""Boosted trees, bagged over folds and stopped early together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sem_tools.blend.levels import Cells, LevelOrder

ROUNDS_BETWEEN_CHECKS = 10
LEAST_PATIENCE = 20
LEAST_IMPROVEMENT = 1e-4
# The mean of several boosters overfits later than each of them does.
BAGGED_ROUNDS = 1.5


class BaggedTrees:
    """One LightGBM booster for each of `held_out`, the rows that it leaves out. They take
    turns at `params`.
    """

    def __init__(
        self, params: Sequence[dict[str, Any]], rounds: int, held_out: Sequence[np.ndarray]
    ) -> None:
        self.params, self.rounds, self.held_out = params, rounds, held_out

    def fit_predict(self, cells: Cells, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Fit, and predict each held-out row by the booster that has not seen it."""
        import lightgbm

        labels = targets[:, 0] if targets.shape[1] == 1 else targets.argmax(axis=1)
        self.orders_, self.boosters_ = [LevelOrder() for _ in self.held_out], []
        for place, (order, out) in enumerate(zip(self.orders_, self.held_out, strict=True)):
            params = self.params[place % len(self.params)]
            params = {**params, "seed": params["seed"] + place}
            rows = np.delete(np.arange(len(cells)), out)
            table = order.fit_transform(cells[rows], targets[rows], weights[rows])
            train = lightgbm.Dataset(table, labels[rows], weight=weights[rows], params=params)
            table = order.transform(cells[out])
            valid = train.create_valid(table, labels[out], weights[out], params=params)
            self.boosters_.append(lightgbm.Booster(params, train).add_valid(valid, "held out"))
        self.rounds_ = self._boost()
        self.importances_ = np.zeros(cells.numbers.shape[1] + cells.codes.shape[1])
        predicted = np.full(targets.shape, np.nan)
        for place, out in enumerate(self.held_out):
            gains = self.boosters_[place].free_dataset().feature_importance("gain", self.rounds_)
            np.add.at(self.importances_, self.orders_[place].columns_, gains)
            predicted[out] = self._predict_by(place, cells[out])
        self.held_out = ()
        return predicted

    def predict(self, cells: Cells) -> np.ndarray:
        return np.mean([self._predict_by(place, cells) for place in range(len(self.boosters_))], 0)

    def _predict_by(self, place: int, cells: Cells) -> np.ndarray:
        table, threads = self.orders_[place].transform(cells), self.params[0]["num_threads"]
        found = self.boosters_[place].predict(table, 0, self.rounds_, num_threads=threads)
        return np.reshape(found, (len(cells), -1))

    def _boost(self) -> int:
        least, best, done = np.inf, 0, 0
        while done < self.rounds and done - best < max(LEAST_PATIENCE, best // 4):
            step = min(ROUNDS_BETWEEN_CHECKS, self.rounds - done)
            for booster in self.boosters_:
                for _ in range(step):
                    booster.update()
            done += step
            loss = sum(booster.eval_valid()[0][2] for booster in self.boosters_)
            if loss < least * (1 - LEAST_IMPROVEMENT):
                least, best = loss, done
        return int(best * BAGGED_ROUNDS) if len(self.boosters_) > 1 else best
