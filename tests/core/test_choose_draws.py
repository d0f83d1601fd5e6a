"""How `sem_choose` draws settings from ranges."""

from types import SimpleNamespace

import pytest
from sklearn.tree import DecisionTreeClassifier

from sem_tools import ProgramError
from sem_tools.operators import Choose
from sem_tools.programs.program import Program


def drawn(ranges, tries=20, estimator=None):
    inputs = SimpleNamespace(estimator=estimator or DecisionTreeClassifier())
    sources = Choose(tries=tries).generated_code(Program(source=f"RANGES = {ranges}"), inputs)
    return [Program(source=source).literal("PARAMS") for source in sources]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_small_grid_is_tried_whole_and_as_it_was_listed():
    found = drawn({"max_depth": [None, 3], "ccp_alpha": [0.123456, 0]})
    pairs = {(params["max_depth"], params["ccp_alpha"]) for params in found}
    assert pairs == {(None, 0.123456), (None, 0), (3, 0.123456), (3, 0)}


@pytest.mark.parametrize("log", [False, True])
def test_ranges_give_short_literals_within_their_bounds(log):
    ranges = {
        "max_depth": {"low": 2, "high": 8, "log": log},
        "ccp_alpha": {"low": 0.01, "high": 0.3, "log": log},
    }
    found = drawn(ranges)
    assert len(found) == 20
    assert found == drawn(ranges)
    for params in found:
        assert type(params["max_depth"]) is int
        assert 2 <= params["max_depth"] <= 8
        assert 0.01 <= params["ccp_alpha"] == float(f"{params['ccp_alpha']:.4g}") <= 0.3


def test_a_grid_too_large_to_count_is_the_authors_error():
    ranges = {f"p{n}": list(range(10)) for n in range(20)}
    with pytest.raises(ProgramError, match="too many combinations"):
        drawn(ranges, estimator=SimpleNamespace(get_params=lambda: ranges))
