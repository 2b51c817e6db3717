"""A command that another host's worker runs, as sudo does to start a worker of its own."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import trio

from farhand.daemon.pipes import Pipe, Traffic, Wakeup
from farhand.daemon.transports.transport import LoginAttempt, Transport
from farhand.protocol import requests

_PIECE_BYTES = 1 << 18
_PROMPT_SETTLE_SECONDS = 0.1


class RunningCommand(Protocol):
    """A `bash` call on the parent."""

    @property
    def traffic(self) -> Traffic: ...

    def feed(self, data: bytes) -> None: ...

    async def next_part(self) -> Mapping[str, Any] | None: ...

    def abandon(self) -> None: ...


class NestedPipe(Pipe):
    def __init__(self, command: RunningCommand, tasks: trio.Nursery) -> None:
        super().__init__()
        self.entered = False  # the inner command has printed, so input would now reach it
        self.traffic = command.traffic
        self._command = command
        self._stderr_news = Wakeup()
        tasks.start_soon(self._run)

    def send(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            self._command.feed(data[start : start + _PIECE_BYTES])

    def _release(self) -> None:
        # The parent may lack the right to kill it. It exits once its mutations have settled.
        self._command.feed(b"")
        if not self.entered:  # it may be waiting in a queue, where it reads no input
            self._command.abandon()

    async def next_prompt(self, pattern: re.Pattern[bytes]) -> str:
        """Wait until stderr rests at a match, before the command is entered. Returns all of it."""
        while True:
            while self.entered or not pattern.search(self.errors):
                await self._stderr_news.wait()
            seen = self.errors
            await trio.sleep(_PROMPT_SETTLE_SECONDS)
            if self.errors == seen and not self.entered:
                self.errors = b""
                return seen.decode(errors="replace").lstrip("\n")

    async def _run(self) -> None:
        try:
            while (part := await self._command.next_part()) is not None:
                if isinstance(data := part.get("stdout"), bytes):
                    self.entered = True
                    self.receiver(data)
                elif isinstance(data := part.get("stderr"), bytes):
                    self.note_errors(data)
                    self._stderr_news.ring()
        finally:
            self.close()
            self._command.abandon()


class NestedTransport(Transport):
    """`enter` is the shell text that goes before a command's words, such as `exec sudo --`."""

    def __init__(
        self,
        name: str,
        endpoint: str,
        enter: str,
        run_on_parent: Callable[[requests.Bash], RunningCommand],
        tasks: trio.Nursery,
    ) -> None:
        self.name, self.endpoint = name, endpoint
        self._enter = enter
        self._run_on_parent = run_on_parent
        self._tasks = tasks

    async def open(self, argv: Sequence[str], login: LoginAttempt | None = None) -> NestedPipe:
        command = f"{self._enter} {shlex.join(argv)}"
        request = requests.Bash(command=command, input=True, stream=True, capture=False)
        return NestedPipe(self._run_on_parent(request), self._tasks)
