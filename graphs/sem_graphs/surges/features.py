"""The surge rule and the plain features. Row i of each frame is known at the end of period i."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sem_graphs.surges.levels import Levels, levels_of
from sem_graphs.surges.log import Log

Feature = tuple[str, pd.DataFrame, str]
"""A name, its values by period and series, and what it is, to stand within a sentence."""

AMOUNTS = "^(demand_(peak|now|rises|added|removed)|other_.*_peak)$"
CYCLES = {"hour": (24, "day"), "day": (7, "week"), "week": (52, "year"), "month": (12, "year")}
NEEDED = " as a multiple of what a surge takes"
RECENT, MEMORY, HALF_LIFE = 7, 28, 4
PRIOR_RATE, PRIOR_PERIODS = 0.05, 2
MAX_RATIO = 100
TIE = 1 + 1e-9  # 1.1 * 10 is not quite 11 in floating point.


class History:
    def __init__(self, log: Log) -> None:
        self.log, self.demand = log, levels_of(log, log.demand)
        peak = self.demand.peak
        first = pd.Series(log.start).groupby(log.series).min().to_numpy()
        self.cut_off = pd.DataFrame(np.indices(peak.shape)[0] + 1.0)
        self.known = self.cut_off > first
        self.age = self.cut_off - first.clip(min=0)
        self.usual = peak.rolling(log.usage.window, min_periods=1).mean()
        # Demand that is there already at the cut-off is no news.
        self.threshold = log.usage.ratio * np.fmax(self.usual, self.demand.now)
        self.surged = _above(peak, self.threshold.where(self.known).shift())

    def features(self) -> Iterator[Feature]:
        period, what = self.log.usage.period, self.log.usage.quantity or "records"
        for name, values, meaning in (*self._of(self.demand), *self._against_threshold()):
            if self.log.usage.kind != "events" or name not in ("now", "added", "removed"):
                yield f"demand_{name}", values, meaning.format(what=what, period=period)
        slugs = [re.sub(r"\W+", "_", column) for column in self.log.others]
        for place, (column, amounts) in enumerate(self.log.others.items()):
            slug = slugs[place] + (f"_{place}" if slugs.count(slugs[place]) > 1 else "")
            for name, values, meaning in self._of(levels_of(self.log, amounts)):
                if name in ("peak", "growth", "volatility", "late_share"):
                    yield f"other_{slug}_{name}", values, meaning.format(what=column, period=period)
        yield (
            "age",
            self.age.clip(upper=RECENT),
            f"{period}s since it was first seen, up to {RECENT}",
        )
        yield "phase", self._phase(), f"the coming {period}"

    def never(self) -> dict[str, pd.DataFrame]:
        """For each time since an event, where the log has no such event and the value stands in."""
        return {
            "demand_since_surge": (self.surged == 1).cumsum() == 0,
            "demand_since_rise": self.demand.last_rise.isna(),
        }

    def _of(self, levels: Levels) -> Iterator[Feature]:
        """What can be said of any resource."""
        peak, known = levels.peak, levels.peak.where(self.known)
        top = "total {what}" if self.log.usage.kind == "events" else "peak {what}"
        before = peak.rolling(self.log.usage.window, min_periods=1).mean().shift()
        recent = known.rolling(RECENT, min_periods=2)
        # A running variance keeps a trace of large values that have left its window.
        spread = recent.std().mask(recent.max() == recent.min(), 0)
        turnover = _share(levels.added + levels.removed, peak).where(self.known)
        yield "peak", peak, top + " in the last {period}"
        yield "now", levels.now, "{what} in use now"
        yield "rises", levels.rises, "the number of rises in {what} in the last {period}"
        yield "added", levels.added, "{what} added in the last {period}"
        yield "removed", levels.removed, "{what} released in the last {period}"
        yield "growth", _ratio(peak, before), top + " as a multiple of the {period}s before"
        yield "volatility", _ratio(spread, recent.mean(), 0), "the size of recent swings in {what}"
        yield (
            "late_share",
            _share(levels.late, peak),
            "the change in {what} late in the last {period}",
        )
        yield "churn", turnover.ewm(halflife=HALF_LIFE).mean(), "the recent turnover of {what}"
        since_rise = (self.cut_off - levels.last_rise).fillna(self.age)
        yield "since_rise", since_rise, "{period}s since {what} last rose"

    def _against_threshold(self) -> Iterator[Feature]:
        """How far the next period must go to be a surge, against how far past ones went."""
        levels, threshold, surged = self.demand, self.threshold, self.surged
        peak, gap = levels.peak.where(self.known), threshold - levels.now
        jumps = peak - levels.now.where(self.known).shift()
        step = levels.added.cumsum() / levels.rises.cumsum().clip(lower=1)
        jump = jumps.rolling(MEMORY, min_periods=1).mean().clip(lower=0)
        since = (self.cut_off - self.cut_off.where(surged == 1).ffill()).fillna(self.age + RECENT)
        rate = _smoothed(surged.fillna(0).cumsum(), surged.notna().cumsum())
        cycle_ago = peak.shift(CYCLES[self.log.usage.period][0] - 1).fillna(self.usual)
        yield "threshold", threshold, "the amount of {what} that would be a surge"
        yield "surged", surged.fillna(0), "whether the last {period} was a surge"
        yield "surge_rate", rate, "the share of past {period}s that were surges"
        yield "since_surge", since, "{period}s since the last surge"
        closeness = _ratio(peak.fillna(self.usual), threshold)
        yield "closeness", closeness, "the share of the surge level reached in the last {period}"
        high, big = _rate_above(peak, threshold), _rate_above(jumps, gap)
        yield "peak_rate", high, "the share of past {period}s that would be a surge now"
        yield "jump_rate", big, "the share of past rises big enough for a surge now"
        yield "jump_size", _ratio(jump, gap, 0), "the usual rise in one {period}" + NEEDED
        yield "step_size", _ratio(step, gap, 0), "the usual single increase" + NEEDED
        ago = f"use one {CYCLES[self.log.usage.period][1]} before the coming {{period}}"
        yield "cycle_ago", _ratio(cycle_ago, threshold), ago + " as a multiple of the surge level"

    def _phase(self) -> pd.DataFrame:
        clock = self.log.clock
        starts = clock.starts()[1 : self.log.periods + 1]
        if clock.dated:
            parts = {
                "hour": starts.hour,
                "day": starts.day_of_week,
                "week": starts.day_of_year // 7,
            }
            phase = parts.get(clock.period, starts.month)
        else:
            phase = starts % CYCLES[clock.period][0]
        return (0 * self.cut_off).add(np.asarray(phase), axis=0)


def _above(values: pd.DataFrame, limit: pd.DataFrame) -> pd.DataFrame:
    return (values > limit * TIE).astype(float).where(values.notna() & limit.notna())


def _ratio(top: pd.DataFrame, bottom: pd.DataFrame, of_nothing: float = 1) -> pd.DataFrame:
    return (top / bottom.abs()).clip(upper=MAX_RATIO).fillna(of_nothing)


def _share(part: pd.DataFrame, rest: pd.DataFrame) -> pd.DataFrame:
    return _ratio(part, part + rest, 0)


def _smoothed(hits: pd.DataFrame, periods: pd.DataFrame) -> pd.DataFrame:
    return (hits + PRIOR_RATE * PRIOR_PERIODS) / (periods + PRIOR_PERIODS)


def _rate_above(past: pd.DataFrame, limit: pd.DataFrame) -> pd.DataFrame:
    """How often the remembered periods went above the limit that holds now."""
    hits = sum((past.shift(back) > limit * TIE).astype(int) for back in range(MEMORY))
    return _smoothed(hits, past.notna().rolling(MEMORY, min_periods=1).sum())
