"""Semantic data operators: an author writes code, and sem-tools confines, scores and judges it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sem_tools.errors import AuthorError as AuthorError
    from sem_tools.errors import InputError as InputError
    from sem_tools.errors import ProgramError as ProgramError
    from sem_tools.errors import SemToolsError as SemToolsError
    from sem_tools.evaluation.models import default_model as default_model
    from sem_tools.export.result import Result as Result
    from sem_tools.improving import improve as improve
    from sem_tools.optimizing import optimize as optimize
    from sem_tools.problem import Problem as Problem
    from sem_tools.problem import SideTable as SideTable
    from sem_tools.sandboxes import SandboxSettings as SandboxSettings
    from sem_tools.study.study import Study as Study
    from sem_tools.tables.options import ReadOptions as ReadOptions
    from sem_tools.workspace import Workspace as Workspace

# Imported on first use: scikit-learn alone takes longer to load than a server has to start.
_HOMES = {
    "AuthorError": "errors",
    "InputError": "errors",
    "Problem": "problem",
    "ProgramError": "errors",
    "ReadOptions": "tables.options",
    "Result": "export.result",
    "SemToolsError": "errors",
    "SideTable": "problem",
    "Study": "study.study",
    "Workspace": "workspace",
    "default_model": "evaluation.models",
    "register": "plugins",
    "Author": "authors.base",
    "improve": "improving",
    "optimize": "optimizing",
    "SandboxSettings": "sandboxes",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name.startswith("sem_"):
        from sem_tools.estimators.estimators import estimator_factory
        from sem_tools.operators import OPERATORS

        if name in OPERATORS:
            return estimator_factory(OPERATORS[name])
    if name not in _HOMES:
        raise AttributeError(f"module 'sem_tools' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sem_tools.{_HOMES[name]}"), name)
