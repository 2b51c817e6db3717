"""A command that another host's worker runs, to start a worker of its own."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import trio

from farhand.daemon.pipes import Pipe, Traffic, Wakeup
from farhand.protocol import requests
from farhand.protocol.errors import FarhandError

_PIECE_BYTES = 1 << 18
_PROMPT_SETTLE_SECONDS = 0.1
_EXIT_SECONDS = 70  # a worker may take a minute to let its mutations settle


class RunningCommand(Protocol):
    """A `bash` call on the parent."""

    @property
    def traffic(self) -> Traffic: ...

    def feed(self, data: bytes) -> None: ...

    async def next_part(self) -> Mapping[str, Any] | None: ...

    def result(self) -> object: ...

    def abandon(self) -> None: ...


class NestedPipe(Pipe):
    def __init__(self, command: RunningCommand, tasks: trio.Nursery) -> None:
        super().__init__()
        self.entered = False  # the inner command has printed, so input would now reach it
        self.traffic = command.traffic
        self._command = command
        self.news = Wakeup()  # of its errors, its first output and its end
        self._lingering = trio.CancelScope()
        tasks.start_soon(self._run)

    def send(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            self._command.feed(data[start : start + _PIECE_BYTES])

    def _release(self) -> None:
        self.news.ring()
        # The parent may lack the right to kill it. It exits once its mutations have settled.
        self._command.feed(b"")
        # An engine's client can hang when its container restarts, and would keep the parent busy.
        self._lingering.deadline = trio.current_time() + _EXIT_SECONDS
        if not self.entered:  # it may be waiting in a queue, where it reads no input
            self._command.abandon()

    async def next_prompt(self, pattern: re.Pattern[bytes]) -> str:
        """Wait until stderr rests at a match, before the command is entered. Returns all of it."""
        while True:
            while self.entered or not pattern.search(self.errors):
                await self.news.wait()
            seen = self.errors
            await trio.sleep(_PROMPT_SETTLE_SECONDS)
            if self.errors == seen and not self.entered:
                self.errors = b""
                return seen.decode(errors="replace").lstrip("\n")

    async def _relay_output(self) -> None:
        while (part := await self._command.next_part()) is not None:
            if isinstance(data := part.get("stdout"), bytes):
                self.entered = True
                self.receiver(data)
            elif isinstance(data := part.get("stderr"), bytes):
                self.note_errors(data)
            self.news.ring()
        self._command.result()

    async def _run(self) -> None:
        try:
            with self._lingering:
                await self._relay_output()
        except FarhandError as error:  # the parent could not run the command, or was lost
            self.note_errors(f"\n{error.message}".encode(errors="replace"))
        finally:
            self.close()
            self._command.abandon()


def run_nested(
    start: Callable[[requests.Bash], RunningCommand],
    command: str,
    env: dict[str, str],
    tasks: trio.Nursery,
) -> NestedPipe:
    """`start` begins a `bash` call on the parent."""
    request = requests.Bash(command=command, env=env, input=True, stream=True, capture=False)
    return NestedPipe(start(request), tasks)
