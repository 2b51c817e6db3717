"""The first code that a host runs: it makes the other modules importable from memory."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType


class _FromMemory:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources
        # Returns once the daemon has added a module to `sources`.
        self.fetch: Callable[[str], None] = lambda name: None

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_package = f"{name}.__init__" in self.sources
        if not (is_package or name in self.sources or name.startswith("farhand.")):
            return None
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def get_source(self, name: str) -> str:
        """Of a module that has been imported."""
        return self.sources[name if name in self.sources else f"{name}.__init__"]

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        key = f"{name}.__init__" if hasattr(module, "__path__") else name
        if key not in self.sources:
            self.fetch(key)  # not in `find_spec`, where it would hold up every other import
        exec(compile(self.sources[key], f"<{name}>", "exec", dont_inherit=True), vars(module))


def load(names_and_sources: list[str]) -> None:
    """The arguments are the daemon's token, and LC_CTYPE as it was before Python changed it."""
    # This file runs as the main program, so its imports cannot be relative.
    loader = _FromMemory(dict(zip(names_and_sources[::2], names_and_sources[1::2])))
    sys.meta_path.insert(0, loader)
    if not sys.argv[2]:
        os.environ.pop("LC_CTYPE", None)
    from farhand.worker.runtime.server import serve
    from farhand.worker.system.native import NativeSystem

    serve(NativeSystem(), token=sys.argv[1], loader=loader)
