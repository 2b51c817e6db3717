"""One request, as the tool that serves it sees it."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.policy.guard import Guard, RuleSet
from farhand.worker.system.machine import Machine

if TYPE_CHECKING:
    from farhand.protocol.methods import Operation, RequestT, ResultT
    from farhand.worker.contract import messages
    from farhand.worker.contract.operations import AnyPart

    Tool = Callable[["Call", RequestT], ResultT]


def implements(
    operation: Callable[[], Operation[RequestT, ResultT]],
) -> Callable[[Tool[RequestT, ResultT]], Tool[RequestT, ResultT]]:
    """Have mypy check a tool against its operation.

    The operation is wrapped in a lambda that is never called, because a host cannot import it.
    """
    return lambda tool: tool


class Call:
    """A tool runs in a thread that it may block.

    It must call `check` or `pause` often enough to notice a cancellation or its deadline.
    """

    def __init__(
        self,
        machine: Machine,
        rules: RuleSet,
        context: messages.Context,
        credit: int,
        send: Callable[[messages.FromWorker], int],
    ) -> None:
        self.machine = machine
        self.system = machine.system
        self.context = context
        self.guard = Guard(machine, rules, self._ask_about_seal)
        self.input: deque[bytes] = deque()  # an empty item marks the end
        self.on_news: Callable[[], None] | None = None  # run on input and on cancellation
        self.files: list[messages.FileKey] = []  # those that the call turned out to concern
        self._send = send
        self._deadline = None if context.timeout is None else time.monotonic() + context.timeout
        self._credit = credit
        self._seal_refusals: list[str | None] = []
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

    def emit(self, part: AnyPart) -> None:
        """Send part of a streamed result, of a megabyte or so at most. Waits for a slow reader."""
        while self._credit <= 0:
            self.pause(60)
        self.check()
        self._add_credit(-self._send({"kind": "part", "part": part}))

    def acknowledge_input(self, size: int) -> None:
        self._send({"kind": "used", "size": size})

    def _ask_about_seal(self, seal: bytes) -> str | None:
        self._send({"kind": "seal", "seal": seal})
        while not self._seal_refusals:
            self.pause(60)
        return self._seal_refusals.pop()

    def _add_credit(self, size: int) -> None:
        with self.machine.lock:
            self._credit += size

    def receive(self, message: messages.ToCall) -> None:
        if message.kind == "input":
            self.input.append(message.data)
        elif message.kind == "credit":
            self._add_credit(message.size)
        elif message.kind == "verdict":
            self._seal_refusals.append(message.refusal)
        else:
            self._cancelled = True
        self.notify()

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
