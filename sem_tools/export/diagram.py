"""Lays out a problem's tables and links for the report."""

from typing import Any

from sem_tools.evaluation.dataset import Dataset
from sem_tools.problem import ROWS

WIDTH, BOX_WIDTH, BOX_HEIGHT, GAP = 700, 190, 44, 16


def schema_diagram(data: Dataset) -> dict[str, Any] | None:
    """The rows on the left, what is linked to in the middle, and the other tables on the right."""
    problem, sides = data.problem, data.problem.side_tables
    if not sides:
        return None
    links = [(ROWS, column, to) for column, to in problem.links.items()]
    links += [
        (name, column, to) for name, side in sides.items() for column, to in side.links.items()
    ]
    links += [(ROWS, ", ".join(side.on), name) for name, side in sides.items() if side.on]
    middle = list(dict.fromkeys(to for _, _, to in links))
    columns = [[ROWS], middle, [name for name in sides if name not in middle]]
    height, boxes = max(map(len, columns)) * (BOX_HEIGHT + GAP), {}
    for place, names in enumerate(columns):
        for row, name in enumerate(names):
            rows = (
                len(data.X) if name == ROWS else len(data.tables[name]) if name in sides else None
            )
            time = problem.time if name == ROWS else sides[name].time if name in sides else None
            boxes[name] = {
                "x": 1 + place * (WIDTH - 2 - BOX_WIDTH) // 2,
                "y": round(height * (row + 0.5) / len(names)),
                "about": "an id with no table"
                if rows is None
                else f"{rows:,} rows" + (f", by {time}" if time else ""),
                "is_dated": bool(time),
            }
    edges = [
        {"label": f"{a}.{column} -> {b}", "path": _curve(boxes[a], boxes[b])}
        for a, column, b in links
    ]
    return {"boxes": boxes, "edges": edges, "height": height}


def _curve(start: dict[str, Any], end: dict[str, Any]) -> str:
    first = start["x"] + (BOX_WIDTH if start["x"] <= end["x"] else 0)
    last = end["x"] + (BOX_WIDTH if start["x"] >= end["x"] else 0)
    bend = (first + last) / 2 + (30 if first == last else 0)
    return f"M{first} {start['y']}C{bend} {start['y']} {bend} {end['y']} {last} {end['y']}"
