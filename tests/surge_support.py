"""What the tests of surge warnings share."""

import pytest

from sem_graphs.surges import rolling

USAGE = {
    "entity": "customer",
    "region": "region",
    "time": "day",
    "quantity": "gpus",
    "kind": "readings",
}


@pytest.fixture(scope="module", autouse=True)
def fewer_refits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rolling, "JUDGED_STEPS", 1)
        patch.setattr(rolling, "WARM_UP_STEPS", 1)
        yield
