"""The worker's threads. A call never waits for another to end, whatever that one is stuck on."""

from __future__ import annotations

import select
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Job = Callable[[], None]

_IDLE_SECONDS = 30
_SPARE_READERS = 2


class Pool:
    """Runs each job at once, reusing idle threads. RuntimeError if the host allows no more."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._idle: list[None] = []  # one item per idle thread; pop and append are atomic

    def run(self, job: Job) -> None:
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


class Readers:
    """Threads take turns to read `fd`, and each runs the job that it has read itself.

    Handing the job to another thread would add a seventh to a small call. With epoll, passing the
    turn on wakes nobody until there is more to read.
    """

    def __init__(self, fd: int, pool: Pool, read: Callable[[], Job | None]) -> None:
        self._pool = pool
        self._read = read
        self._spare: list[None] = []  # one item per thread that wants the turn
        self._take_turn: Callable[[], object]
        self._pass_turn: Callable[[], object]
        if hasattr(select, "epoll"):
            poller, once = select.epoll(), select.EPOLLIN | select.EPOLLONESHOT
            poller.register(fd, once)
            self._take_turn = lambda: poller.poll(-1, 1)
            self._pass_turn = lambda: poller.modify(fd, once)
        else:
            turn = threading.Lock()
            self._take_turn, self._pass_turn = turn.acquire, turn.release

    def ensure_spare(self) -> None:
        """`read` must call this before it returns a job, so that reading goes on meanwhile."""
        if not self._spare:
            self._spare.append(None)
            try:
                self._pool.run(self._serve)
            except RuntimeError:
                self._spare.pop()
                raise

    def _serve(self) -> None:
        while True:
            self._take_turn()
            self._spare.pop()
            job = self._read()
            self._pass_turn()
            if job is not None:
                job()
            if len(self._spare) >= _SPARE_READERS:
                return
            self._spare.append(None)
