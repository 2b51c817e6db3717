"""Named locks. The host keeps sessions apart, and this keeps apart the files of one session."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from farhand.worker.system.primitives import HostLost

from .channel import Channel


class Locks:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._held: set[str] = set()
        self._guard = threading.Lock()

    def acquire(self, names: Sequence[str]) -> bool:
        """Take all of the names or none, without waiting for another holder."""
        with self._guard:
            if not self._held.isdisjoint(names):
                return False
            self._held.update(names)
        granted = False
        try:
            granted = not self._channel.ask("fh_lock", *names)
        finally:
            if not granted:
                self._forget(names)
        return granted

    def release(self, names: Sequence[str]) -> None:
        with suppress(OSError, HostLost):  # the session's end releases them too
            self._channel.ask("fh_unlock", *names)
        self._forget(names)

    def _forget(self, names: Sequence[str]) -> None:
        with self._guard:
            self._held.difference_update(names)
