"""What the tests of surge warnings share."""

USAGE = {
    "entity": "customer",
    "region": "region",
    "time": "day",
    "quantity": "gpus",
    "kind": "readings",
}
