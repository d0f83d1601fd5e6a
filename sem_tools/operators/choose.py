from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from sem_tools.errors import InputError, ProgramError
from sem_tools.operators.base import Inputs, Operator
from sem_tools.programs.program import Program
from sem_tools.tables.columns import listed

if TYPE_CHECKING:
    from sem_tools.evaluation.folds import FoldData, FoldTransformer

# The model runs outside the sandbox, so an author may not steer its files, threads or size at will.
FIXED = {"n_jobs", "verbose", "random_state", "memory", "warm_start", "cache_size", "objective"}
LARGEST_COUNT = 10_000


class Range(BaseModel):
    model_config = ConfigDict(extra="forbid")

    low: int | FiniteFloat
    high: int | FiniteFloat
    log: bool = False


class Choose(Operator):
    """Propose hyperparameter ranges for the study's model; they are checked, then searched."""

    tool = "sem_choose"
    required = False
    example = """\
RANGES = {
    "max_depth": {"low": 2, "high": 8},  # two integers give integers
    "learning_rate": {"low": 0.01, "high": 0.3, "log": True},
    "class_weight": [None, "balanced"],
}"""
    returns = "parameters"
    defines = ()

    tries: int = Field(20, ge=1, le=200, description="Settings to draw from the ranges")

    def bound(self, inputs: Inputs) -> Self:
        if inputs.estimator is None:
            raise InputError("sem_choose tunes a model, so the problem needs a `target`.")
        return self

    def task(self, inputs: Inputs) -> str:
        return (
            f"Give ranges for a few parameters of {type(inputs.estimator).__name__}; {self.tries} "
            f"settings are drawn from them and scored. Now: {str(_tunable(inputs.estimator))[:1200]}"
        )

    def generated_code(self, program: Program, inputs: Inputs) -> list[str]:
        from sklearn.model_selection import ParameterSampler

        choices = skrub_choices(program, inputs.estimator)
        space = {name: getattr(choice, "outcomes", choice) for name, choice in choices.items()}
        try:
            tries = len(ParameterSampler(space, self.tries))  # Lists alone may allow fewer.
        except OverflowError as error:
            raise ProgramError("The lists have too many combinations; tune fewer.") from error
        drawn = (
            {name: _rounded(params[name]) for name in space}
            for params in ParameterSampler(space, tries, random_state=0)
        )
        return list(dict.fromkeys(f"PARAMS = {params!r}" for params in drawn))

    def is_same_job(self, other: Self) -> bool:
        return True

    def run(
        self, program: Program, folds: "FoldTransformer", data: "FoldData", fold: int
    ) -> "FoldData":
        return replace(data, params={**data.params, **folds.proxy(program).params})


def skrub_choices(program: Program, estimator: Any) -> dict[str, Any]:
    """A program's ranges, checked against the estimator, as skrub choices."""
    ranges, known = program.literal("RANGES"), _tunable(estimator)
    if (
        not ranges
        or not isinstance(ranges, dict)
        or set(program.literals() or {}) - {"RANGES", "PARAMS"}
    ):
        raise ProgramError("Write RANGES = {...} with at least one parameter, and nothing else.")
    if unknown := [name for name in ranges if name not in known]:
        raise ProgramError(
            f"{listed(unknown)} cannot be tuned; choose from {listed(known, most=40)}."
        )
    return {name: _choice(name, given) for name, given in ranges.items()}


def _tunable(estimator: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] not in FIXED
        and not hasattr(value, "get_params")
        and "force_" not in name
    }


def _choice(name: str, given: Any) -> Any:
    import skrub

    if isinstance(given, list) and given:
        _check_values(name, given)
        return skrub.choose_from(given, name=name)
    try:
        bounds = Range.model_validate(given)
    except ValidationError as error:
        raise ProgramError(f"Give {name!r} a list, or a dict of low, high and log.") from error
    if bounds.low >= bounds.high or (bounds.log and bounds.low <= 0):
        raise ProgramError(f"{name!r} needs low below high, and above 0 if log is set.")
    _check_values(name, [bounds.high])
    whole = isinstance(bounds.low, int) and isinstance(bounds.high, int)
    choose = skrub.choose_int if whole else skrub.choose_float
    return choose(bounds.low, bounds.high, log=bounds.log, name=name)


def _check_values(name: str, values: Any) -> None:
    for value in values:
        if isinstance(value, list | tuple):
            _check_values(name, value)
        elif isinstance(value, int) and value > LARGEST_COUNT:
            raise ProgramError(f"Keep whole numbers for {name!r} at or below {LARGEST_COUNT:,}.")
        elif isinstance(value, str) and not value.replace("-", "_").isidentifier():
            raise ProgramError(f"A choice for {name!r} must be a single word.")


def _rounded(value: Any) -> Any:
    """A draw from a range, as a short literal. A listed value stays as it is."""
    if isinstance(value, np.floating):
        return float(f"{value:.4g}")
    return int(value) if isinstance(value, np.integer) else value
