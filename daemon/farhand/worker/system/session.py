"""What the modules that learn about a login share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from .primitives import System
from .private import PrivateFiles


class Surroundings(NamedTuple):
    """What a command would find around it in the user's terminal."""

    variables: Mapping[str, str]
    umask: int | None = None
    shell: str = ""  # the one that the user ends up in
    functions: frozenset[str] = frozenset()  # the names of its functions and aliases
    definitions: str = ""  # their text in its language, with its variables and options
    problem: str | None = None  # why some of this may be missing


class Session(Protocol):
    """The part of a `Machine` that they use."""

    system: System
    environment: Mapping[str, str]
    private: PrivateFiles

    def program(self, *names: str) -> str | None: ...

    def run(
        self,
        argv: Sequence[str],
        *,
        seconds: float,
        cwd: str = ...,
        env: Mapping[str, str] | None = ...,
        stdin: bytes = ...,
        check: Callable[[], None] = ...,
    ) -> tuple[int, bytes, bytes]: ...
