import os

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI has everything that a test can need, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test touches the user's workspace, keys or model endpoints."""
    monkeypatch.setenv("SEM_TOOLS_HOME", str(tmp_path / "home"))
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def confined():
    """The product's own sandbox, for tests that run authored code."""
    from sem_sandbox import SandboxUnavailable
    from sem_tools.sandboxes import shared_sandbox

    try:
        return shared_sandbox().start()
    except SandboxUnavailable as error:
        pytest.skip(f"No sandbox: {error}")


@pytest.fixture
def workspace():
    from sem_tools import Workspace

    return Workspace()
