"""Authors and splitters of your own, under names by which the tools and commands can ask for them."""

import importlib
import runpy
from typing import Any

from sem_tools.errors import InputError

AUTHORS: dict[str, Any] = {}
SPLITTERS: dict[str, Any] = {}
RESERVED = ("auto", "agent", "builtin", "direct")


def register(name: str, part: Any) -> None:
    """Make an author or a splitter known by name. An `Operator` needs only to be defined.

    Parameters
    ----------
    name : str
        What `author` or `cv` then takes, in Python and in a server that starts later.
    part : Author or scikit-learn splitter

    Examples
    --------
    >>> import sem_tools
    >>> from sklearn.model_selection import TimeSeriesSplit
    >>> sem_tools.register("expanding", TimeSeriesSplit(4))
    """
    if name in RESERVED or not (hasattr(part, "write") or hasattr(part, "split")):
        raise InputError(
            f"Register a part with `write` or `split`, under none of the names {RESERVED}."
        )
    (AUTHORS if hasattr(part, "write") else SPLITTERS)[name] = part


def load_plugin(name: str) -> None:
    """Run a Python file or import a module, as the user's own code and outside any sandbox."""
    try:
        if name.endswith(".py"):
            runpy.run_path(name)
        else:
            importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise InputError(f"The plugin {name} cannot be loaded: {error}") from error
