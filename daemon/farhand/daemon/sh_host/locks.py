"""Named locks. The host keeps sessions apart, and this keeps apart the files of one session."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from farhand.worker.system.primitives import HostLost

from .channel import Request
from .shell import Shell


class Locks:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._held: set[str] = set()
        self._guard = threading.Lock()

    def acquire(self, names: Sequence[str]) -> bool:
        """Take all of the names or none, without waiting for another holder."""
        with self._guard:
            free = self._held.isdisjoint(names)
            if free:
                self._held.update(names)
        if not free:
            with self._shell.harmless():
                self._shell.send()  # nobody waits while a release of their own is still queued
            return False
        try:
            busy = self._shell.look_expecting(b"", "fh_lock", *names)
        except BaseException:
            self._release(names)
            raise
        if busy:
            self._forget(names)
        return not busy

    def release(self, names: Sequence[str], *, final: bool) -> None:
        """With `final`, the lock guards steps that could not be taken back without it."""
        self._shell.afterwards(partial(self._release, names), final=final)

    def _release(self, names: Sequence[str]) -> None:
        request = Request("fh_unlock", *names)
        with suppress(HostLost):  # the session's end releases them too
            self._shell.channel.send(request)
            if self._shell.attempt is None:
                request.reply()
        self._forget(names)

    def _forget(self, names: Sequence[str]) -> None:
        with self._guard:
            self._held.difference_update(names)
