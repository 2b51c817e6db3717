"""The first code that a host runs: it makes the other modules importable from memory."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class _FromMemory:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_package = f"{name}.__init__" in self._sources
        if not is_package and name not in self._sources:
            return None
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        source = self._sources[name if name in self._sources else f"{name}.__init__"]
        exec(compile(source, f"<{name}>", "exec", dont_inherit=True), vars(module))


def load(sources: dict[str, str]) -> None:
    """The arguments are the daemon's token, and LC_CTYPE as it was before Python changed it."""
    # This file runs as the main program, so its imports cannot be relative.
    sys.meta_path.insert(0, _FromMemory(sources))
    if not sys.argv[2]:
        os.environ.pop("LC_CTYPE", None)
    from farhand.worker.runtime.server import serve
    from farhand.worker.system.native import NativeSystem

    serve(NativeSystem(), token=sys.argv[1])
