"""What every way of reaching a host offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from farhand.daemon.pipes import Pipe
from farhand.protocol.errors import FarhandError


class Unsuitable(Exception):
    """This transport cannot be used for the host, but another may be. The text says why."""


class Incompatible(Unsuitable):
    """It reached the server and could not log in, so it should not try there again."""


class HostMoved(FarhandError):
    """The host's name no longer leads where it did when the policy let the call through."""


class LoginAttempt(Protocol):
    """What a transport may use of the login that it serves."""

    env: Mapping[str, str]  # of the client that began it
    dead_after: float  # the seconds of silence after which a connection counts as lost
    reconnecting: bool

    def passed(self, phase: str) -> None: ...

    def logged_in(self) -> None: ...

    async def answer(self, question: str, style: str, preamble: str) -> str | None: ...

    def held_by(self, question: str) -> AbstractContextManager[None]: ...


class Transport(ABC):
    name: str  # as `farhand status` shows it
    endpoint: str  # the machine, whatever the host is called
    user: str | None = None
    reason = ""  # why it is used, unless that is because another was unsuitable
    python: str | None = None  # an interpreter that is known to be there, and new enough
    connect_seconds = 0.0  # that it may need on top of the usual time for a login
    last_phase = ""  # doctor's name for the rest of a login, up to the worker's greeting

    def used_by(self, env: Mapping[str, str]) -> None:  # noqa: B027 (optional)
        """Told of each client that is about to make a call on the open connection."""

    @abstractmethod
    async def open(self, argv: Sequence[str], login: LoginAttempt) -> Pipe:
        """Run a command there. Closing the pipe also ends whatever was opened for it."""
