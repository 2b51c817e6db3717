"""The worker's threads. A call never waits for another to end, whatever that one is stuck on."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

_IDLE_SECONDS = 30


class Pool:
    """Runs each job at once, reusing idle threads. RuntimeError if the host allows no more.

    Starting a thread for each would add a quarter to a burst of small reads.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._idle: list[None] = []  # one item per idle thread; pop and append are atomic

    def run(self, job: Callable[[], object]) -> None:
        try:
            self._idle.pop()
        except IndexError:
            threading.Thread(target=self._work, daemon=True).start()
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
                self._idle.append(None)
            except Empty:
                with suppress(IndexError):
                    return self._idle.pop()


POOL = Pool()
