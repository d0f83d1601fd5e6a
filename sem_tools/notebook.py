"""What a notebook shows: results as small pages, and one line of progress for each cell."""

import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sem_tools.pages import render_html

CARD = Path(__file__).with_name("card.html.jinja")
MAX_ROWS = 30


def card(
    title: str,
    lines: Iterable[str] = (),
    rows: Sequence[Mapping[str, object]] = (),
    code: Mapping[str, str] | None = None,
) -> str:
    """HTML for a title, sentences, a table and folded sources. All that is given stays text."""
    values = {"title": title, "lines": lines, "rows": rows, "code": code or {}}
    return render_html(CARD, False, most=MAX_ROWS, **values)


class _ProgressLine:
    """Rewritten by each message, and blanked when its cell ends. Elsewhere it shows nothing."""

    def __init__(self) -> None:
        self._handle: Any = None
        self._lock = threading.Lock()

    def __call__(self, message: str) -> None:
        shell = sys.modules["IPython"].get_ipython() if "ipykernel" in sys.modules else None
        if not hasattr(shell, "kernel"):
            return
        from IPython.display import display

        line = {"text/plain": message.strip()}
        with self._lock:
            if self._handle:
                self._handle.update(line, raw=True)
            else:
                self._handle = display(line, raw=True, display_id=True)
                shell.events.register("post_run_cell", self._end)  # type: ignore[union-attr]

    def _end(self, _: object) -> None:
        with self._lock:
            if self._handle:
                self._handle.update({"text/plain": ""}, raw=True)
            self._handle = None


show_progress = _ProgressLine()
