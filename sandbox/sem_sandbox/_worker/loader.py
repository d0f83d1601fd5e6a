"""Import modules from source text.

Run as `python -c`, this file is also how a worker starts: it reads the worker's own code from
standard input. So no checkout is mounted, and a built image never holds a stale copy.
"""

import importlib
import json
import linecache
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


def file_name(module: str) -> str:
    return f"<module {module}>"


class SourceImporter:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        is_package = any(other.startswith(f"{name}.") for other in self._sources)
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source, name = self._sources[module.__name__], file_name(module.__name__)
        module.__file__ = name
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        exec(compile(source, name, "exec", dont_inherit=True), vars(module))


if __name__ == "__main__":
    start = json.loads(sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(4), "little")))
    sys.path += start["paths"]
    sys.meta_path.insert(0, SourceImporter(start["sources"]))
    importlib.import_module("sem_sandbox._worker.server").main(start["settings"])
