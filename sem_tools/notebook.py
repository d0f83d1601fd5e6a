"""What a notebook shows: results as small pages, and one line of progress for each cell."""

import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

MAX_ROWS = 30


def card(
    title: str,
    lines: Iterable[str] = (),
    rows: Sequence[Mapping[str, object]] = (),
    code: Mapping[str, str] | None = None,
) -> str:
    """HTML for a title, sentences, a table and folded sources. All that is given stays text."""
    parts = [f"<b>{escape(title)}</b>", *(f"<p>{escape(line)}</p>" for line in lines)]
    if rows:
        body = "".join(_row("td", row.values()) for row in rows[:MAX_ROWS])
        parts.append(f"<table><thead>{_row('th', rows[0])}</thead><tbody>{body}</tbody></table>")
    if len(rows) > MAX_ROWS:
        parts.append(f"<p>and {len(rows) - MAX_ROWS:,} more</p>")
    for name, source in (code or {}).items():
        parts.append(
            f"<details><summary>{escape(name)}</summary><pre>{escape(source)}</pre></details>"
        )
    # The classes keep a pair of dollar signs from being typeset as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _row(tag: str, cells: Iterable[object]) -> str:
    shown = (f'<{tag} style="text-align: left">{escape(str(cell))}</{tag}>' for cell in cells)
    return f"<tr>{''.join(shown)}</tr>"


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
