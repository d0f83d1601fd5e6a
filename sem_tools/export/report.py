"""Renders report.html."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

from sem_tools.evaluation.intervals import Gain
from sem_tools.export.diagram import schema_diagram
from sem_tools.export.plots import feature_plots
from sem_tools.pages import render_html
from sem_tools.programs.program import Program
from sem_tools.trials.state import StudyState
from sem_tools.trials.trial import Trial
from sem_tools.trials.verdict import Verdict

PLOT_LEFT, PLOT_RIGHT = 210, 650


class Reported(Protocol):
    """What the report reads of a `Result`."""

    @property
    def study(self) -> StudyState: ...
    @property
    def trial(self) -> Trial: ...
    @property
    def exported(self) -> Trial: ...
    @property
    def evidence(self) -> Verdict: ...
    def to_dict(self) -> dict[str, Any]: ...


def render_report(result: Reported, page: bool = True) -> str:
    """The whole page, or with `page` off the part that a notebook embeds."""
    study, trial = result.study, result.trial
    importance = trial.permutation_importance
    largest = max(map(abs, importance.values()), default=0) or 1
    plots = feature_plots(study, trial)
    features = [
        {
            "name": name,
            "reason": trial.features[name],
            "code": "\n".join(_code_for(name, trial.programs.values())),
            "plot": plots.get(name),
            "is_model": bool(trial.diagnostics and name in trial.diagnostics.models),
            "importance": importance.get(name),
            "share": abs(importance.get(name, 0)) / largest,
        }
        for name in sorted(trial.features, key=lambda name: -importance.get(name, 0))
    ]
    return render_html(
        Path(__file__).with_name("report.html.jinja"),
        page,
        evidence=result.evidence,
        summary=result.to_dict(),
        table=study.data.table.record.name,
        model=study.data.goal.model.description,
        plot=_gain_plot(result.evidence),
        diagram=schema_diagram(study.data),
        features=features,
        search=_search_plot(study.trials()),
        trial=trial,
        exported=result.exported,
    )


def _gain_plot(evidence: Verdict) -> dict[str, Any]:
    """A row for the main gain, for each shift that was measured, and for a drop."""
    gains = [("These features", evidence.gain, _tone(evidence.gain))]
    for shift in evidence.shifts:
        if shift.gain:
            kind = "new" if shift.kind == "new_entities" else "later"
            gains.append((f"With a {kind} {shift.column}", shift.gain, _tone(shift.gain)))
    if evidence.drop:
        gains.append(("Dropping columns too", evidence.drop.gain, _tone(evidence.drop.gain)))
    ends = [0.0, *(end for _, gain, _ in gains for end in (gain.low, gain.high))]
    low, width = min(ends), (max(ends) - min(ends)) or 1.0

    def x(value: float) -> float:
        return round(PLOT_LEFT + (value - low) / width * (PLOT_RIGHT - PLOT_LEFT), 1)

    rows = [
        {"label": label, "gain": gain.value, "tone": tone, **{k: x(v) for k, v in gain}}
        for label, gain, tone in gains
    ]
    return {"zero": x(0), "rows": rows}


def _tone(gain: Gain) -> str:
    return "better" if gain.low > 0 else "worse" if gain.high < 0 else "no_clear_gain"


def _search_plot(trials: list[Trial]) -> dict[str, Any] | None:
    """Each trial at its place and its gain, linked to its parent; None if there was no search."""
    gains = {t.id: t.gain(trials[0]) for t in trials if t.status != "failed"}
    if len(gains) < 3:
        return None
    high = max(gains.values())
    low = max(min(gains.values()), -2 * high) if high > 0 else min(gains.values())
    points = {
        id: {
            "x": round(60 + 620 * id / (len(trials) - 1), 1),
            "y": round(20 + 180 * min(1, (high - gain) / ((high - low) or 1)), 1),
            "gain": gain,
            "trial": trials[id],
        }
        for id, gain in gains.items()
    }
    return {"points": points, "high": high, "low": low, "failed": len(trials) - len(gains)}


def _code_for(feature: str, programs: Iterable[Program]) -> Iterator[str]:
    """The entries and assignments, inside functions, that are keyed by the feature's name."""
    for program in programs:
        functions = [node for node in program.tree().body if isinstance(node, ast.FunctionDef)]
        for function in functions:
            for node in ast.walk(function):
                for key, value in _keyed(node):
                    if getattr(key, "value", key) == feature:
                        yield f"{function.name}: {ast.get_source_segment(program.source, value)}"


def _keyed(node: ast.AST) -> Iterable[tuple[object, ast.expr]]:
    if isinstance(node, ast.Dict):
        return zip(node.keys, node.values, strict=True)
    if isinstance(node, ast.keyword):
        return [(node.arg, node.value)]
    if isinstance(node, ast.Assign):
        return [(getattr(t, "slice", getattr(t, "id", None)), node.value) for t in node.targets]
    return []
