"""A tool's reply as a person reads it. A field that has no sentence here is shown under its name."""

import argparse
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from string import Formatter
from typing import Any

from sem_tools.errors import DATA_NOTICE
from sem_tools.wording import plain

SENTENCES = (
    "{summary}",
    "Table {table} has {rows:,} rows and {column_count:,} columns.",
    "Study {study} has {training_rows:,} rows to learn from, and {sealed_rows:,} that are sealed.",
    "The task is {task}, scored by {metric}.",
    "Trial {trial} changes {changed_cells:,} cells, and only suspects {suspected_cells:,}.",
    "Trial {trial} {status}: {error}",
    "Trial {trial} ({steps}) {status}.",
    "Trial {trial} {status}.",
    "It scores {score:.5g} in cross-validation.",
    "Its gain over the baseline is {gain:+.3g} (95% interval {interval[0]:+.3g} to {interval[1]:+.3g}).",
    "Its gain over the best trial before it is {gain_over_best:+.3g} "
    "({interval_over_best[0]:+.3g} to {interval_over_best[1]:+.3g}).",
    "As a test, {masked_cells:,.0f} known cells were hidden, and it filled {filled_share:.0%} of them.",
    "It got {accuracy:.1%} right; the commonest value would get {accuracy_of_mode:.1%}.",
    "Its error (RMSE) was {rmse:.4g}; that of the mean would be {rmse_of_mean:.4g}.",
    "The search used up its {stopped_by}.",
    "The best trial is {best_trial}.",
)
"""One is said where the reply has all its fields, which are then not shown again."""
STATUSES = {
    "checked": "ran and passed its checks",
    "scored": "ran and was scored",
    "pruned": "fell behind on its first folds, and was stopped",
}
LABELS = {
    "next_start": "There are more, from --start",
    "positive": "The positive class",
    "preview": "A preview, on the rows that are not sealed",
    "permutation_importance": "Score lost when a feature is shuffled",
    "worst_slices": "Where the model does worst",
}
IN_SUMMARY = ("verdict", "metric", "baseline", "result", "interval")
FOR_AGENTS = ("next", "ran_in", "train_gap", "seconds", "fold_seconds")
VERBATIM = ("brief", "lines", "printed")
UNLABELLED = ("notes", "notice", "remarks")
LAST = ("next_start", "study", "table", "files")
QUOTED = r'"(?:[^"\\]|\\.)*"'
ARGUMENT = r"(?:the option )?`(?P<argument>\w+)`"
CALL = r"(?P<call>\b[Cc]all) (?P<tool>load_table|define_problem|(?P<of_study>submit_programs|get_verdict|review))\b"


def sentences(reply: Mapping[str, Any], reworded: Callable[[str], str]) -> Iterator[str]:
    left_out = (*FOR_AGENTS, *(IN_SUMMARY if "summary" in reply else ()))
    fields = {name: value for name, value in reply.items() if name not in left_out}
    fields = fields.pop("measures", {}) | fields
    if "status" in fields:
        fields["status"] = STATUSES.get(fields["status"], fields["status"])
    nested = [name for name, value in fields.items() if _are_records(value)]
    for record in (record for name in nested for record in fields.pop(name)):
        yield from sentences(record, reworded)
    for sentence in SENTENCES:
        names = {name.partition("[")[0] for _, name, _, _ in Formatter().parse(sentence) if name}
        if names <= fields.keys():
            yield reworded(sentence.format(**{name: _joined(fields.pop(name)) for name in names}))
    for name in sorted(fields, key=lambda name: name in LAST):
        value = fields[name]
        if isinstance(value, dict) and any(isinstance(v, list | dict) for v in value.values()):
            yield f"{_label(name)}:"
            yield from (f"  {line}" for line in sentences(value, reworded))
            continue
        for line in _field(name, value):
            yield line if name in VERBATIM else reworded(line)


def _joined(value: Any) -> Any:
    return ", ".join(value) if isinstance(value, list) and isinstance(value[0], str) else value


def _are_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _field(name: str, value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    if name in ("files", "images"):
        return [f"Wrote {path}" for path in items]
    if name in (*VERBATIM, *UNLABELLED):
        told = (str(item) for item in items if item != DATA_NOTICE)
        return _aligned([re.sub(f"{DATA_NOTICE} | {DATA_NOTICE}", "", text) for text in told])
    if isinstance(value, dict):
        items = [f"{key}: {_shown(item)}" for key, item in value.items()]
    label, shown = _label(name), list(map(_shown, items))
    if not isinstance(value, list | dict) or not any(" " in text for text in shown):
        return [f"{label}: {', '.join(shown)}"]
    return [f"{label}:", *(f"  {line}" for line in _aligned(shown))]


def _label(name: str) -> str:
    return LABELS.get(name, name.replace("_", " ").capitalize())


def _shown(value: object) -> str:
    return plain(value) if isinstance(value, float) else str(value)


def _aligned(lines: list[str]) -> list[str]:
    """Lines that are each a row in JSON, as a table."""
    with suppress(ValueError):
        rows = [json.loads(line) for line in lines]
        if all(isinstance(row, list) for row in rows):
            return table_lines(rows)
    return lines


def table_lines(rows: list[list[Any]]) -> list[str]:
    cells = [["" if c is None else printable(str(c)).replace("\n", "\\n") for c in r] for r in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def in_command_words(text: str, parser: argparse.ArgumentParser, study: str | None = None) -> str:
    """A message's arguments as this command's options, and its tools as commands."""

    def reworded(found: re.Match[str]) -> str:
        if found["tool"]:
            subject = f" --study {study}" if study and found["of_study"] else ""
            return f"{'Run' if found['call'] == 'Call' else 'run'} `sem-tools {found['tool']}{subject}`"
        option = f"--{found['argument']}".replace("_", "-")
        return option if option in parser._option_string_actions else found[0]

    return re.sub(f"{QUOTED}|{ARGUMENT}|{CALL}", reworded, text.replace(f"\n{DATA_NOTICE}", ""))


def printable(text: str) -> str:
    """A cell's control characters must not reach the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
