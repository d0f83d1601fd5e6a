"""Checks that features.py gives the values that it gave when it was exported.

Run `python test_features.py`, or pytest, before you change a library's version. The rows in
test_features.json are made up. After a change that you mean, `--record` stores the new values.
"""

import json
import math
import sys
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import pandas as pd

HERE = Path(__file__).parent
CASES = HERE / "test_features.json"


def outputs(features: Any, case: dict[str, Any]) -> dict[str, Any]:
    """What an unfitted transformer makes of the made-up rows: in training, and after it."""
    X, tables = pd.DataFrame(case["X"]), {n: pd.DataFrame(t) for n, t in case["tables"].items()}
    frames = {"fit_transform": features.fit_transform(X, case["y"], tables)}
    frames["transform"] = features.transform(X)
    return {
        method: {name: list(map(_plain, frame[name])) for name in frame if name in features.made_}
        for method, frame in frames.items()
    }


def _plain(cell: Any) -> Any:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    is_number = pd.api.types.is_number(cell) and math.isfinite(cell)
    return float(f"{float(cell):.12g}") if is_number else str(cell)


def _is_same(found: Any, expected: Any) -> bool:
    if isinstance(found, float) and isinstance(expected, float):
        return math.isclose(found, expected, rel_tol=1e-6, abs_tol=1e-9)
    return found == expected


def _features(name: str) -> Any:
    return getattr(import_module(f"{__package__}.features" if __package__ else "features"), name)()


def other_versions() -> list[str]:
    lines = (HERE / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line and line[0] != "#")
    installed = {each.name.lower(): each.version.split("+")[0] for each in metadata.distributions()}
    return [
        f"{name} is {installed.get(name, 'absent')}, not {version}"
        for name, version in pins.items()
        if installed.get(name) != version
    ]


def test_the_features_are_as_they_were_exported() -> None:
    for name, case in json.loads(CASES.read_text())["cases"].items():
        if "expected" not in case:  # It does not run on made-up rows, so only versions can tell.
            assert not other_versions(), f"{name} cannot be checked, and {other_versions()}"
            continue
        for method, found in outputs(_features(name), case).items():
            expected = case["expected"][method]
            assert list(found) == list(expected), "The features are other columns now."
            changes = [
                f"{column!r} is {new!r} in row {row} of {method}, and was {old!r}"
                for column in found
                for row, (new, old) in enumerate(zip(found[column], expected[column], strict=True))
                if not _is_same(new, old)
            ]
            assert not changes, "; ".join([*changes[:3], *other_versions()])


def as_json(value: Any, indent: str = "") -> str:
    """With a line for each column."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value)
    lines = (f"{indent} {json.dumps(k)}: {as_json(v, indent + ' ')}" for k, v in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    stored = json.loads(CASES.read_text())
    for name, case in stored["cases"].items():
        if "expected" not in case:
            print(f"{name} does not run on made-up rows, so only the versions are checked.")
            continue
        if "--record" in sys.argv:
            case["expected"] = outputs(_features(name), case)
            CASES.write_text(as_json(stored) + "\n")
        if flat := [n for n, cells in case["expected"]["transform"].items() if len(set(cells)) < 2]:
            print(f"The made-up rows say little of {flat}, which do not vary in them.")
    test_the_features_are_as_they_were_exported()
    print("Passed.")
