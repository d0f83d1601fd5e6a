"""Public names are real, documented with examples that run, and listed in the reference."""

import doctest
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from pydantic_core import to_jsonable_python

import sem_tools
from sem_tools.estimators import Authored
from sem_tools.estimators.functions import Authoring
from sem_tools.operators import OPERATORS
from sem_tools.plugins import AUTHORS, SPLITTERS

DOCS = Path(__file__).parents[2] / "docs"
PACKAGES = [
    "sem_tools",
    *(m.name for m in pkgutil.iter_modules(sem_tools.__path__, "sem_tools.") if m.ispkg),
    *("sem_graphs", "sem_graphs.eureka", "sem_graphs.surges", "sem_graphs.training"),
]


def run(test):
    told = []
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, out=told.append)
    assert not results.failed, "".join(told)
    return results.attempted


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Examples write files, and register parts."""
    monkeypatch.chdir(tmp_path)
    with patch.dict(OPERATORS), patch.dict(AUTHORS), patch.dict(SPLITTERS):
        yield


@pytest.mark.parametrize("name", sem_tools.__all__)
def test_a_public_name_has_a_docstring_whose_example_runs(name):
    public = getattr(sem_tools, name)
    assert public.__doc__
    examples = sum(map(run, doctest.DocTestFinder().find(public, name)))
    is_error = isinstance(public, type) and issubclass(public, Exception)
    assert examples or is_error or inspect.ismodule(public)
    if inspect.isfunction(public):
        assert_describes_parameters(public)


@pytest.mark.parametrize("package", PACKAGES[-4:])
def test_the_graphs_names_have_docstrings_and_their_functions_examples(package):
    is_training = package.endswith("training")  # An example of it would download a model.
    if is_training:
        pytest.importorskip("trl")
    module = importlib.import_module(package)
    for name in module.__all__:
        public = getattr(module, name)
        assert public.__doc__ and not public.__doc__.startswith(f"{name}(")
        if inspect.isfunction(public):
            assert_describes_parameters(public)
            assert sum(map(run, doctest.DocTestFinder().find(public, name))) or is_training


def assert_describes_parameters(public):
    described = inspect.getdoc(public).partition("Parameters\n---")[2].partition("Examples")[0]
    heads = " ".join(re.findall(r"(?m)^[*\w, ]*\w(?= :|$)", described))
    assert set(inspect.signature(public).parameters) <= set(re.findall(r"\w+", heads))


@pytest.mark.parametrize("name", [name for name in OPERATORS if name in sem_tools.__all__])
def test_an_operators_function_has_its_arguments_and_defaults(name):
    given = dict(inspect.signature(getattr(sem_tools, name)).parameters)
    del given["authoring"]
    given.pop("estimator", None)
    assert {
        n: ... if p.default is p.empty else to_jsonable_python(p.default) for n, p in given.items()
    } == {
        n: ... if field.is_required() else field.default
        for n, field in OPERATORS[name].model_fields.items()
    }


def test_all_ten_operators_are_real_names():
    own = {name for name, kind in OPERATORS.items() if kind.__module__.startswith("sem_tools.")}
    assert len(own) == 10 and own <= set(dir(sem_tools))
    shared = {*Authoring.__annotations__, "operator", "estimator"}
    assert shared == set(inspect.signature(Authored).parameters)
    with pytest.raises(AttributeError, match="sem_nothing"):
        sem_tools.sem_nothing  # noqa: B018


@pytest.mark.parametrize("package", PACKAGES)
def test_the_reference_has_every_public_name(package):
    module, text = importlib.import_module(package), (DOCS / "api.md").read_text()
    names = getattr(module, "__all__", [])
    assert [name for name in names if not re.search(rf"`{name}[`(]", text)] == []
    if package != "sem_graphs.training":  # Which needs an extra.
        assert all(hasattr(module, name) for name in names)


def test_importing_a_package_loads_no_heavy_library():
    lazy = [name for name in PACKAGES if not name.endswith("blocks")]
    heavy = "{'sklearn', 'skrub', 'lightgbm', 'langgraph', 'torch'}"
    script = (
        "import sys, sem_tools; print('pandas' in sys.modules)\n"
        f"import {', '.join(lazy)}; print({heavy} & set(sys.modules))"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout == "False\nset()\n", ran.stderr


@pytest.mark.parametrize("page", ["tutorial.md", "api.md"])
def test_the_code_of_a_page_runs(page, confined):
    code = "\n".join(re.findall(r"(?s)```pycon\n(.*?)```", (DOCS / page).read_text()))
    assert run(doctest.DocTestParser().get_doctest(code, {"__name__": "page"}, page, page, 0))
