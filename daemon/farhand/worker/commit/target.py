"""The file that a mutation is about to change: opened, locked against other workers, and whole."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from farhand.worker.calls.call import Call
from farhand.worker.contract.files import ABSENT
from farhand.worker.system.primitives import File, identity_of, kind_of
from farhand.worker.system.versions import snapshot

from .intent_log import inode_marker, wait_for_lock
from .recovery import conclude_unfinished_with, repair


class Changed(Exception):
    """Somebody else changed the target meanwhile. Nothing was done; start again."""


class Target:
    def __init__(self, call: Call, real: str, file: File | None, *, running: bool = False) -> None:
        self._system = call.system
        self.real = real
        self.file = file  # None if there is none yet
        self.running = running  # whether it was found to be a program that is being executed
        self.version, self.content = ABSENT, None
        if file is not None:
            self.stat = file.opened
            self.version, self.content = _snapshot(file)

    def verify(self) -> None:
        """Raise `Changed` if a program that takes no lock has changed the file meanwhile."""
        if self.file is not None and _snapshot(self.file)[0] != self.version:
            raise Changed
        if self._system.stat_or_none(self.real, follow=False) != (self.stat if self.file else None):
            raise Changed


def _snapshot(file: File) -> tuple[str, bytes | None]:
    try:
        return snapshot(file)
    except OSError as error:
        if error.errno in (errno.ESTALE, errno.ENOENT):  # over sh or NFS, a replaced file is gone
            raise Changed from error
        raise


@contextmanager
def open_target(call: Call, real: str) -> Iterator[Target]:
    while True:
        try:
            file, running = _open(call, real)
        except FileNotFoundError:
            break
        with file:
            if lock_current(call, file):
                if not file.opened.mode & 0o222 and not call.machine.elevated:
                    raise PermissionError(errno.EACCES, "The file is read-only", real)
                yield Target(call, real, file, running=running)
                return
        found = call.system.stat_or_none(real, follow=False)
        if found is not None and kind_of(found.mode) == "symlink":
            raise Changed  # it was a file when resolved, and what it leads to now is not locked
    yield Target(call, real, None)


def _open(call: Call, real: str) -> tuple[File, bool]:
    """A descriptor that can write would itself count among the file's writers, so it is put off."""
    if call.system.native and os.access(real, os.W_OK):
        return call.system.open(real), False
    return open_for_writing(call, real)


def open_for_writing(call: Call, real: str) -> tuple[File, bool]:
    """Even a commit by rename opens the file for writing: that is the test of permission."""
    try:
        return call.system.open(real, write=True), False
    except OSError as error:
        if error.errno != errno.ETXTBSY:
            raise
        return call.system.open(real), True


def lock_current(call: Call, file: File) -> bool:
    """Lock the file. False if it must be opened again, as when the last holder replaced it."""
    call.check()
    wait_for_lock([file], call.check)
    conclude_unfinished_with(call, file.path)
    found, opened = call.system.stat_or_none(file.path, follow=False), file.opened
    if found is None or (identity_of(found), found.links) != (identity_of(opened), opened.links):
        return False
    file.opened = found  # updated, not reopened: a file that keeps growing would never settle
    markers = call.machine.private.find(inode_marker(identity_of(file.opened)))
    if not markers:
        return True
    repair(call, markers[0], file)
    return False


@contextmanager
def files_locked(call: Call, *reals: str) -> Iterator[None]:
    """Wait for other workers that are changing these files, if they are files."""
    while True:
        with ExitStack() as stack:
            files = {}
            for real, found in zip(reals, call.system.stat_each(reals)):
                if found is not None and kind_of(found.mode) == "file":
                    with suppress(PermissionError, FileNotFoundError):
                        files[identity_of(found)] = stack.enter_context(call.system.open(real))
            # In the order of their inodes, so that two renames cannot wait for each other.
            if all(lock_current(call, files[identity]) for identity in sorted(files)):
                yield
                return
