"""The last step of every reply: strict JSON, within its budget of tokens."""

import base64
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sem_tools.tokens import count_tokens, cut_to

# A little under 2,000 and 4,000, as an interface may add links.
REPLY_TOKENS = 1800
BRIEF_TOKENS = 3900
SHORTEST_CUT_TOKENS = 30
CUT = "... (cut)"


def as_text(reply: Any) -> str:
    return json.dumps(reply, ensure_ascii=False, allow_nan=False)


def images_of(reply: dict[str, Any]) -> list[str]:
    """The PNG files that a reply names, in base64, for an interface that can show them."""
    paths = filter(Path.is_file, map(Path, reply.get("images", ())))
    return [base64.b64encode(path.read_bytes()).decode() for path in paths]


def rounded(value: Any) -> Any:
    """Five digits for each number. A field that JSON cannot hold, such as NaN, is left out."""
    if isinstance(value, float):
        return float(f"{value:.5g}")
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items() if _is_finite(item)}
    return [rounded(item) for item in value] if isinstance(value, list) else value


def _is_finite(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_finite, value))
    return not isinstance(value, float) or math.isfinite(value)


def fitted(reply: dict[str, Any]) -> dict[str, Any]:
    """Tools keep their own budgets; where names or texts still overflow, the longest part is cut."""
    budget = BRIEF_TOKENS if "brief" in reply else REPLY_TOKENS
    while (excess := count_tokens(as_text(reply)) - budget) > 0:
        sizes = [(count_tokens(as_text(owner[key])), owner, key) for owner, key in _parts(reply)]
        size, owner, key = max(sizes, key=lambda entry: entry[0], default=(0, {}, ""))
        if size <= SHORTEST_CUT_TOKENS:
            break
        owner[key] = _shortened(owner[key], max(0.5, min(0.9, 1 - excess / size)))
    return reply


def fitted_error(text: str) -> str:
    """An error ends with the next step, so a long one loses its middle."""
    if count_tokens(text) <= REPLY_TOKENS:
        return text
    return f"{cut_to(text, REPLY_TOKENS // 2)}{CUT} {text[-300:]}"


def _parts(node: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """The texts, lists of texts and tables of numbers in a reply. Paths must stay whole."""
    for key, value in node.items():
        items = list(value.values()) if isinstance(value, dict) else value
        if isinstance(value, list) and all(isinstance(item, dict) for item in value):
            for item in value:
                yield from _parts(item)
        elif isinstance(value, dict) and not all(isinstance(i, int | float) for i in items):
            yield from _parts(value)
        elif key not in ("files", "images") and (
            not isinstance(value, list) or isinstance(value[0], str)
        ):
            yield node, key


def _shortened(value: Any, share: float) -> Any:
    if isinstance(value, str):
        return cut_to(value, int(count_tokens(value) * share) - count_tokens(CUT)) + CUT
    if isinstance(value, dict):
        return dict(list(value.items())[: int(len(value) * share)])
    *kept, last = value[: max(1, int(len(value) * share))]
    return [*kept, _shortened(last, 0.5)]
