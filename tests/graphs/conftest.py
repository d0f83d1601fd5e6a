import pytest


@pytest.fixture
def no_builtin_features(monkeypatch):
    """The built-in author would find a * b first, and leave the graph nothing to find."""
    monkeypatch.setattr("sem_tools.operators.GenFeatures.default_program", lambda *_: None)
