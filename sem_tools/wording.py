"""Numbers and lists as people read them."""

from collections.abc import Iterable

LIST_WIDTH = 84


def signed(value: float) -> str:
    """Three digits and a sign; large values are written out in full."""
    return f"{value:+,.0f}" if 1000 <= abs(value) + 0.5 < 1e12 else f"{value:+.3g}"


def plain(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.5g}"


def list_literal(literals: Iterable[str], indent: int) -> str:
    """Source for a list of these literals, over several lines if it is long."""
    lines = [""]
    for literal in literals:
        if lines[-1] and len(lines[-1]) + len(literal) > LIST_WIDTH:
            lines.append("")
        lines[-1] += f"{literal}, "
    if len(lines) == 1:
        return f"[{lines[0][:-2]}]"
    body = "".join(f"{' ' * (indent + 4)}{line[:-1]}\n" for line in lines)
    return f"[\n{body}{' ' * indent}]"
