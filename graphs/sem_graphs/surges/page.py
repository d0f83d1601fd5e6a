"""Renders warnings.html."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sem_graphs.surges.sentences import TITLES
from sem_tools.pages import render_html
from sem_tools.wording import plain

if TYPE_CHECKING:
    from sem_graphs.surges.outlook import Outlook

SHOWN_WARNINGS, SHOWN_PERIODS = 10, 28
WIDTH, HEIGHT = 240, 56


def render_page(outlook: "Outlook", page: bool = True) -> str:
    """The whole page, or with `page` off the part that a notebook embeds."""
    order, top = outlook.ranked()[:SHOWN_WARNINGS], outlook.top(SHOWN_WARNINGS).to_dict("records")
    warnings = [
        {**cells, "reasons": reasons, **_history(outlook, row, cells["surge_above"])}
        for row, cells, reasons in zip(order, top, outlook.reasons(order), strict=True)
    ]
    return render_html(
        Path(__file__).with_name("warnings.html.jinja"),
        page,
        outlook=outlook,
        usage=outlook.rows.log.usage,
        test=outlook.backtest,
        warnings=warnings,
        titles=TITLES,
    )


def _history(outlook: "Outlook", row: int, threshold: float) -> dict[str, Any]:
    """A bar for each recent period of a row's series, and the height of its threshold."""
    rows = outlook.rows
    peaks = rows.peaks[rows.series[row]].tail(SHOWN_PERIODS).dropna()
    surges = rows.period[(rows.series == rows.series[row]) & (rows.labels == 1)]
    scale, names = HEIGHT / (np.fmax(peaks.max(), threshold) or 1), rows.log.clock.names()
    step = WIDTH / min(SHOWN_PERIODS, rows.log.periods)
    bars = [
        {
            "x": round(WIDTH - step * (rows.log.periods - period), 1),
            "height": round(peak * scale, 1),
            "surge": period in surges,
            "title": f"{names[period]}: {plain(peak)}",
        }
        for period, peak in peaks.items()
    ]
    shown = range(max(0, rows.log.periods - SHOWN_PERIODS), rows.log.periods)
    dates = {"start": names[shown[0]], "end": names[shown[-1]]}
    return {
        "bars": bars,
        "dates": dates,
        "bar_width": round(0.8 * step, 1),
        "line": round(threshold * scale, 1),
    }
