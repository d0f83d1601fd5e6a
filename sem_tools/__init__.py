"""Semantic data operators: an author writes code, and sem-tools confines, scores and judges it."""

import lazy_loader

# Imported on first use: scikit-learn alone takes longer to load than a server has to start.
_from_stub, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name.startswith("sem_") and name not in __all__:
        from sem_tools.estimators.functions import function_for
        from sem_tools.operators import OPERATORS

        if name in OPERATORS:  # Defined outside this package.
            return function_for(OPERATORS[name])
    return _from_stub(name)
