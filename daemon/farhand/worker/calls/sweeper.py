"""One thread that polls for all watches, so that each can sleep until it is needed."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from farhand.worker.system.primitives import HostLost, Stat, System, kind_of
from farhand.worker.system.threads import POOL

from .call import Call

POLL_SECONDS = 0.25
_SLOWEST_POLL_SECONDS = 2
_REST_SECONDS_PER_PATH = 250e-6  # which keeps polling to about 2% of a core
_STALLED_SECONDS = 3


class Sight(NamedTuple):
    """What a watch saw when it last looked. While all of it holds, the watch has no news."""

    path: str  # with links still to be followed, since they may come to lead elsewhere
    real: str
    found: Stat | None
    entries: Sequence[str] = ()
    entry_stats: Sequence[Stat | None] = ()


class Sweeper:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sights: dict[Call, Sight] = {}
        self._by_real: dict[str, set[Call]] = {}
        self._due: set[Call] = set()
        self._running = False
        self._swept_at = 0.0

    def wait(self, call: Call, sight: Sight, seconds: float) -> None:
        """Return when `sight` may no longer hold, or after `seconds`. `forget` the call at last."""
        with self._lock:
            self._remove(call)
            self._sights[call] = sight
            self._by_real.setdefault(sight.real, set()).add(call)
            if not self._running:
                self._swept_at = time.monotonic()
                POOL.run(lambda: self._run(call.system))
                self._running = True
        deadline = time.monotonic() + seconds
        while call not in self._due and (now := time.monotonic()) < deadline:
            if now - self._swept_at > _STALLED_SECONDS:
                # One path on a hung mount stops the sweep, and must not blind the other watches.
                call.pause(POLL_SECONDS)
                break
            call.pause(min(deadline - now, 2 * _STALLED_SECONDS))
        self._due.discard(call)

    def forget(self, call: Call) -> None:
        with self._lock:
            self._remove(call)
            self._due.discard(call)

    def _remove(self, call: Call) -> None:
        if (sight := self._sights.pop(call, None)) is not None:
            self._by_real[sight.real].remove(call)
            if not self._by_real[sight.real]:
                del self._by_real[sight.real]

    def announce(self, reals: Sequence[str]) -> None:
        """Wake the watches of these files, and of the directories that hold them, at once."""
        with self._lock:
            for path in {*reals, *map(os.path.dirname, reals)}:
                for call in self._by_real.get(path, ()):
                    self._wake(call)

    def _wake(self, call: Call) -> None:
        self._due.add(call)
        call.wake()

    def _run(self, system: System) -> None:
        rest = POLL_SECONDS
        while True:
            time.sleep(min(max(POLL_SECONDS, rest), _SLOWEST_POLL_SECONDS))
            with self._lock:
                if not (sights := dict(self._sights)):
                    self._running = False
                    return
            rest = _REST_SECONDS_PER_PATH * sum(1 + len(each.entries) for each in sights.values())
            try:
                outdated = _outdated(system, sights)
            except (OSError, HostLost):
                outdated = list(sights)  # each will meet the trouble itself, and report it
            self._swept_at = time.monotonic()
            with self._lock:
                for call in outdated:
                    if self._sights.get(call) is sights[call]:
                        self._wake(call)


def _outdated(system: System, sights: dict[Call, Sight]) -> list[Call]:
    """All paths are examined together, which on a host with only sh is one round trip."""
    paths = [path for sight in sights.values() for path in (sight.path, *sight.entries)]
    stats, outdated = iter(system.stat_each(paths)), []
    for call, sight in sights.items():
        found, entry_stats = next(stats), [next(stats) for _ in sight.entries]
        if found is not None and kind_of(found.mode) == "symlink":
            try:
                found = system.stat(sight.path)
            except OSError:
                found = None
        if found != sight.found or entry_stats != list(sight.entry_stats):
            outdated.append(call)
    return outdated


SWEEPER = Sweeper()
