"""Renders report.html: one page with no script and no outside resource."""

import ast
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sem_tools.programs.program import Program
from sem_tools.wording import plain, signed

if TYPE_CHECKING:
    from sem_tools.export.result import Result

PLOT_LEFT, PLOT_RIGHT = 170, 640


def render_report(result: "Result", page: bool = True) -> str:
    """The whole page, or with `page` off the part that a notebook embeds."""
    study, trial = result.study, result.trial
    importance = trial.permutation_importance
    largest = max(map(abs, importance.values()), default=0) or 1
    features = [
        {
            "name": name,
            "reason": trial.features[name],
            "code": "\n".join(_code_for(name, trial.programs.values())),
            "contribution": importance.get(name),
            "share": abs(importance.get(name, 0)) / largest,
        }
        for name in sorted(trial.features, key=lambda name: -importance.get(name, 0))
    ]
    templates = Environment(
        loader=PackageLoader("sem_tools.export", "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters.update(plain=plain, signed=signed)
    return templates.get_template("report.html.jinja").render(
        page=page,
        evidence=result.evidence,
        sentences=result.evidence.sentences(),
        summary=result.to_dict(),
        table=study.data.table.record.name,
        model=study.data.goal.model.description,
        plot=_gain_plot(result),
        features=features,
        search=_search_plot(result),
        trial=trial,
        exported=result.exported,
    )


def _gain_plot(result: "Result") -> dict[str, Any]:
    gain, control = result.evidence.gain, result.evidence.additive_control
    values = [0.0, gain.low, gain.high, control.gain if control else 0.0]
    low, width = min(values), (max(values) - min(values)) or 1.0

    def x(value: float) -> float:
        return round(PLOT_LEFT + (value - low) / width * (PLOT_RIGHT - PLOT_LEFT), 1)

    return {"zero": x(0), "control": control and x(control.gain), **{k: x(v) for k, v in gain}}


def _search_plot(result: "Result") -> dict[str, Any] | None:
    """Each trial at its step and its gain, linked to its parent; None if there was no search."""
    trials = result.study.trials()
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
