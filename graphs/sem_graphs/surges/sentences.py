"""A run in plain words."""

from collections.abc import Mapping
from typing import Any

from sem_graphs.surges.backtest import COUNTS, MIN_SURGES, PERSISTENCE, PLAIN, SEARCHED, Backtest
from sem_graphs.surges.review import MIN_SURGES_TO_RETIRE, Review
from sem_graphs.surges.usage import Usage
from sem_tools.evaluation import Gain
from sem_tools.tables import listed
from sem_tools.wording import plain

TITLES = {
    SEARCHED: "searched features",
    PLAIN: "plain features",
    COUNTS: "the latest amounts alone",
    PERSISTENCE: "repeating the last surges",
}
VERDICTS = {
    "better": "Better: the searched features beat the plain ones",
    "no_clear_gain": "No clear gain: the searched features are unproven against the plain ones",
    "worse": "Worse: the searched features do harm, so the warnings use the plain ones",
    "nothing_found": "No searched feature held up, so the warnings use the plain ones",
    "not_judged": "The searched features are not judged: too few periods are left that had no part "
    "in choosing them. The figures here are for the plain ones",
}


def rule_sentence(usage: Usage) -> str:
    what, recent = usage.quantity or "the count of rows", f"the last {usage.window} {usage.period}s"
    if usage.kind == "events":
        return f"A surge is a total of {what} over {usage.ratio:g} times the mean of {recent}."
    return (
        f"A surge is a peak of {what} over {usage.ratio:g} times the larger of the mean peak of "
        f"{recent} and the level as the {usage.period} begins."
    )


def chance_sentence(warning: Mapping[Any, Any], usage: Usage) -> str:
    level, last = (plain(float(f"{warning[n]:.4g}")) for n in ("surge_above", "last_period"))
    return (
        f"is {warning['probability']:.0%} likely to pass {level} {usage.quantity or 'records'}, "
        f"after {'no reading' if last == 'nan' else last} in the last {usage.period}"
    )


def backtest_sentences(test: Backtest | None, period: str) -> list[str]:
    if test is None:
        return [
            f"These warnings are untested: the held-out {period}s have fewer than {MIN_SURGES} "
            "surges, or too few rows without one."
        ]
    own, gain = test.methods[test.used], test.gain
    size = f": AUC {spanned(gain, test.confidence)}" if gain else ""
    if gain and test.verdict == "no_clear_gain" and gain.value < 0:
        size += ". That is a loss, so the warnings use the plain ones"
    precision = ", ".join(f"{share.value:.0%} of the top {k}" for k, share in own.precision.items())
    baselines = [
        f"{_standing(method.lead)} {TITLES[name]} ({method.auc.value:.3f})"
        for name, method in test.methods.items()
        if method.lead and name not in ("searched", "plain")
    ]
    return [
        f"{VERDICTS[test.verdict]}{size}.",
        f"Backtest on {test.periods} {period}{'s' if test.periods > 1 else ''} that the search "
        f"never saw ({test.first} to {test.last}; {test.surges:,} surges in {test.rows:,} rows): "
        f"AUC {own.auc.value:.3f} "
        f"(95% interval {own.auc.low:.3f} to {own.auc.high:.3f}), {' and '.join(baselines)}. "
        "AUC is how often a surge was ranked above a row without one, and 0.5 is chance.",
        f"Each {period}, {precision} came true, against {test.surges / test.rows:.1%} of all rows.",
        f"Probabilities were off by {100 * test.calibration_error:.1f} points on average.",
    ]


def review_sentences(review: Review) -> list[str]:
    rates = {"came true": review.hit_rate, "were acted on": review.adoption_rate}
    shares = " and ".join(f"{rate:.0%} {what}" for what, rate in rates.items() if rate is not None)
    lines = [f"Feedback on {review.answers:,} warnings: {shares}."] if review.answers else []
    if review.rewards:
        rewards = ", ".join(f"{name} {reward:.2f}" for name, reward in review.rewards.items())
        lines.append(f"Rewards for the next plan: {rewards}.")
    if review.live_gain is None:
        return [
            *lines,
            f"Nothing is retired: that takes features in use and {MIN_SURGES_TO_RETIRE} new surges.",
        ]
    return [
        *lines,
        f"In use since their last check, the earlier features changed AUC by {spanned(review.live_gain)}.",
        f"Retired as decayed: {listed(review.retired) or 'none'}.",
    ]


def spanned(gain: Gain, confidence: float = 0.95) -> str:
    return (
        f"{gain.value:+.3f} ({100 * confidence:.4g}% interval {gain.low:+.3f} to {gain.high:+.3f})"
    )


def _standing(lead: Gain) -> str:
    return (
        "better than"
        if lead.low > 0
        else "worse than"
        if lead.high < 0
        else "not clearly different from"
    )
