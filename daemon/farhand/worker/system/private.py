"""The worker's own files on a host: intent logs, undo data, jobs and saved output.

They belong in one directory in the home, which is named after the machine. While that has no room,
new ones go to a spare directory. Whatever is looked for is looked for in every place, so nothing
vanishes when room runs out or comes back.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.files import is_within

from .primitives import System

T = TypeVar("T")
INTENT_LOGS = "notes"  # their subdirectory
HISTORY = "history"  # beside the directory in the home, or in a spare
EPOCH = f"{INTENT_LOGS}/.epoch"
_FULL = (errno.ENOSPC, errno.EDQUOT)
_MEMORY = "/dev/shm"  # it has room when the only disk is full, but is used for intent logs alone


class NoRoom(FarhandError):
    """No place would take a new file. The message names each, with its reason."""


def spares_of(uid: int) -> list[str]:
    return [f"{parent}/farhand-worker-{uid}" for parent in ("/var/tmp", "/tmp", _MEMORY)]


class PrivateFiles:
    def __init__(self, system: System) -> None:
        self._system = system
        self.directory: str | None = None  # None if the home is another user's
        self.earlier: list[str] = []  # those in the home that were named after the host
        self.spares: list[str] = []
        self.neighbours: list[str] = []  # those of other machines, or of the user behind sudo
        self.epoch: str | None = None  # as the daemon is told it
        self.epoch_place: str | None = None  # the first place that had room for logs
        self._ready: set[str] = set()  # directories in the home that are known to be ours

    def open(self, directory: str | None) -> None:
        self.directory = directory
        self.spares = spares_of(self._system.uid)
        with suppress(NoRoom):
            self.with_room(INTENT_LOGS, self._begin_epoch)

    @property
    def places(self) -> list[str]:
        return [*filter(None, [self.directory]), *self.earlier, *self.spares]

    @property
    def guarded(self) -> list[str]:
        """What a client under a deny rule is kept out of."""
        return [*self.places, *self.neighbours]

    def find(self, *names: str) -> list[str]:
        """The paths that exist with these relative names, in the order of the places."""
        wanted = [(place, f"{place}/{name}") for place in self.places for name in names]
        found = self._system.own_files_exist([path for _, path in wanted])
        hits = [pair for pair, exists in zip(wanted, found) if exists]
        ours = {place for place in {place for place, _ in hits} if self._is_ours(place)}
        return [path for place, path in hits if place in ours]

    def with_room(self, name: str, action: Callable[[str], T]) -> T:
        """Run `action` on the subdirectory `name` of each place, until one has room for it.

        It must leave nothing behind when it fails.
        """
        places = [place for place in self.places if place not in self.earlier]
        if name == INTENT_LOGS:
            places.sort(key=lambda place: place != self.epoch_place)
        else:
            places = [place for place in places if not is_within(place, _MEMORY)]
        refusals: dict[str, OSError] = {}
        for place in places:
            try:
                return self._attempt(place, f"{place}/{name}", action)
            except OSError as error:
                # The path can also be one of the directories that lead to the place.
                path = str(error.filename)
                here = is_within(path, place) or is_within(place, path)
                here = here or is_within(str(error.filename2), place)  # that of a new link
                if not (here or error.errno in (*_FULL, errno.EROFS)):
                    raise
                refusals[place] = error
        full = any(error.errno in _FULL for error in refusals.values())
        reasons = "; ".join(f"{place}: {error.strerror}" for place, error in refusals.items())
        raise NoRoom(
            "no_space" if full else "permission_denied",
            f"farhand has nowhere on the host to keep its own files ({reasons})",
        )

    def _attempt(self, place: str, directory: str, action: Callable[[str], T]) -> T:
        if directory in self._ready:
            try:
                return action(directory)
            except FileNotFoundError:
                if self._system.stat_or_none(directory) is not None:
                    raise
        self._system.make_directories(place, 0o700)
        if not self._is_ours(place):
            raise PermissionError(errno.EACCES, "It is not private", place)
        self._system.make_directories(directory, 0o700)
        if place not in self.spares:
            self._ready.add(directory)
        return action(directory)

    def _is_ours(self, place: str) -> bool:
        """A spare is checked each time: it can be swept away, and made again by anybody."""
        if place not in self._ready:
            (found,) = self._system.stat_each([place])
            if found is None or not stat.S_ISDIR(found.mode):
                return False
            if found.uid != self._system.uid or found.mode & 0o022:
                return False
            if found.mode & 0o077:  # as after `chmod -R g+rX ~`, which must not hide what is there
                try:
                    with self._system.open_directory(place) as directory:
                        directory.set_mode(0o700)
                except OSError:
                    return False
            if place not in self.spares:
                self._ready.add(place)
        return True

    def _begin_epoch(self, logs: str) -> None:
        system, place, token = self._system, os.path.dirname(logs), os.urandom(16).hex()
        with system.create(f"{place}/{token}", 0o600) as probe:
            try:
                probe.write(0, b"room")
            finally:
                system.unlink(probe.path)
        with suppress(FileExistsError):
            system.symlink(token, f"{place}/{EPOCH}")
        self.epoch, self.epoch_place = self._epoch_at(f"{place}/{EPOCH}"), place

    def _epoch_at(self, link: str) -> str | None:
        with suppress(FileNotFoundError):
            return f"{self._system.readlink(link)}:{self._system.boot_id}"
        return None

    def epoch_lasts(self, epoch: str | None) -> bool:
        """Whether each mutation that was sent in this epoch, and began, still has its log."""
        return epoch is not None and epoch in map(self._epoch_at, self.find(EPOCH))

    def end_epoch_unless_it_covers(self, log: str | None) -> None:
        """An epoch vouches only for the logs beside it. Ending it takes no room."""
        place = self.epoch_place
        if place is not None and not (log is not None and is_within(log, place)):
            with suppress(OSError):
                if self._epoch_at(f"{place}/{EPOCH}") == self.epoch:
                    self._system.unlink(f"{place}/{EPOCH}")
