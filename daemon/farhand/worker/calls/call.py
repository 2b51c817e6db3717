"""One request, as the tool that serves it sees it."""

from __future__ import annotations

import threading
import time
from collections import deque

from farhand.protocol.errors import FarhandError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from farhand.worker.policy.guard import Guard
    from farhand.worker.system.machine import Machine

    Fields = dict[str, Any]


class Call:
    """A tool is `tool(call, **params) -> result`, run in a thread that it may block.

    It must call `check` or `pause` often enough to notice a cancellation or its deadline.
    """

    def __init__(
        self,
        machine: Machine,
        guard: Guard,
        send: Callable[[Fields], int],
        acknowledge: Callable[[int], None],
        *,
        cwd: str | None = None,
        umask: int | None = None,
        timeout: float | None = None,
        credit: int = 0,
    ) -> None:
        self.machine = machine
        self.system = machine.system
        self.guard = guard
        self.cwd = cwd
        self.umask = umask  # the caller's, on `local`, whose worker has none of its own
        self.acknowledge = acknowledge  # tells the daemon how many input bytes were used
        self.input: deque[bytes] = deque()  # an empty item marks the end
        self.on_news: Callable[[], None] | None = None  # run on input and on cancellation
        self.would_block: set[str] = set()  # rules that would have refused, outside shadow mode
        self.places: list[tuple[str, str | None]] = []  # the files that it turned out to concern
        self.seal_cache: dict[str, Any] = {}
        self._send = send
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._credit = credit
        self._cancelled = False
        self._news = threading.Lock()  # used as a semaphore: locked means nothing new
        self._news.acquire()

    def check(self) -> None:
        if self._cancelled:
            raise FarhandError("cancelled", "the call was cancelled")
        if self._deadline is not None and time.monotonic() >= self._deadline:
            raise FarhandError("timeout", "the call timed out")

    def remaining(self, at_most: float) -> float:
        """Seconds until the deadline, or `at_most` if that is sooner."""
        if self._deadline is None:
            return at_most
        return max(0.0, min(at_most, self._deadline - time.monotonic()))

    def pause(self, seconds: float) -> None:
        """Sleep until there is news, for `seconds` at most."""
        self.check()
        self._news.acquire(timeout=self.remaining(seconds))
        self.check()

    def emit(self, fields: Fields) -> None:
        """Send part of a streamed result, of a megabyte or so at most. Waits for a slow reader."""
        while self._credit <= 0:
            self.pause(60)
        self.check()
        self.grant(-self._send(fields))

    def annotated(self, outcome: Fields) -> Fields:
        """The result or error, with what the daemon alone needs to know."""
        if self.would_block:
            outcome["would_block"] = sorted(self.would_block)
        if self.places:
            outcome["places"] = self.places
        return outcome

    def grant(self, size: int) -> None:
        with self.machine.lock:
            self._credit += size

    def cancel(self) -> None:
        self._cancelled = True
        self.notify()

    def notify(self) -> None:
        with self.machine.lock:
            if self._news.locked():
                self._news.release()
        listener = self.on_news
        if listener is not None:
            listener()
