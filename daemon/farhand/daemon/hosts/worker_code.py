"""The worker's source, and which parts of it a host needs when.

All of it is read from disk at one time, so an upgrade cannot give a worker two versions.
"""

import functools
import json
import zlib
from collections.abc import Iterable
from pathlib import Path

from farhand import worker
from farhand.daemon.hosts.abridging import Abridged, abridge
from farhand.protocol import errors
from farhand.worker.contract.framing import FrameError

_LOADER = f"{worker.__name__}.runtime.loader"
_TOOLS = f"{worker.__name__}.tools"
_SYSTEM = f"{worker.__name__}.system.native"
# What every login runs, and `read`, which is small and is the likeliest first call.
_AT_LOGIN = (
    f"{worker.__name__}.runtime.server",
    f"{worker.__name__}.system.login_shell",
    f"{_TOOLS}.host",
    f"{_TOOLS}.read",
    _SYSTEM,
)
# A worker needs these only for type checks, and they import msgspec, which a host lacks.
_NOT_SENT = (
    "contract.messages",
    "contract.operations",
    "contract.copy_operations",
    "contract.sync_operations",
    "contract.parts",
)


@functools.cache
def sources() -> dict[str, str]:
    """The worker's modules by name."""
    root = Path(worker.__file__).parent
    modules = {f"farhand{package}.__init__": "" for package in ("", ".protocol")}
    modules[errors.__name__] = Path(errors.__file__).read_text("utf-8")
    for path in sorted(root.rglob("*.py")):
        name = ".".join(path.relative_to(root).with_suffix("").parts)
        if name not in _NOT_SENT:
            modules[f"{worker.__name__}.{name}"] = path.read_text("utf-8")
    return modules


@functools.cache
def _module(name: str) -> Abridged:
    return abridge(name, sources()[name])


def _with_imports(names: Iterable[str], *, lazy_too: bool) -> set[str]:
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) in sources() and name not in found:
            found.add(name)
            waiting += _module(name).imports + (_module(name).lazy_imports if lazy_too else [])
    return found


@functools.cache
def _at_login() -> frozenset[str]:
    packages = [name for name in sources() if name.endswith(".__init__")]
    return frozenset(_with_imports([*packages, *_AT_LOGIN], lazy_too=False))


def first_program() -> str:
    """What a host's Python runs to become a worker."""
    modules = "\0".join(f"{name}\0{_module(name).text}" for name in sorted(_at_login()))
    return f"{_module(_LOADER).text}\0{modules}"


@functools.lru_cache(maxsize=64)
def _packed(names: frozenset[str]) -> bytes:
    return zlib.compress(json.dumps({name: _module(name).text for name in sorted(names)}).encode())


class SentCode:
    """What one worker has been sent. Each method gives what it still lacks, packed, if anything."""

    def __init__(self) -> None:
        self._modules = set(_at_login())
        self._operations: set[str] = set()

    def for_operation(self, operation: str) -> bytes | None:
        """All that it could import, since a command must be killed even after the link is lost."""
        if operation in self._operations:
            return None
        self._operations.add(operation)
        tool = f"{_TOOLS}.{operation.partition('_')[0]}"
        if tool in _AT_LOGIN:
            return None
        return self._lacking(_with_imports([tool, _SYSTEM], lazy_too=True))

    def for_import(self, name: str) -> bytes | None:
        if name not in sources():
            raise FrameError(f"it asked for {name[:100]!r}, which is no module of the worker's")
        return self._lacking(_with_imports([name], lazy_too=False))

    def _lacking(self, names: set[str]) -> bytes | None:
        lacking = frozenset(names - self._modules)
        self._modules |= lacking
        return _packed(lacking) if lacking else None
