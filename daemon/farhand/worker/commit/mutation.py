"""What every mutation does around its own change: check its locks, keep its note, settle."""

from __future__ import annotations

import errno
import os
from contextlib import contextmanager, suppress

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.paths import TEMPORARY_PREFIX, described

from .intent_log import LANDED, UNDONE, Note, discard, wait_for_lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from farhand.worker.calls.call import Call, Fields
    from farhand.worker.system.primitives import File


class Mutation:
    """`terms` come from the daemon: the mutation's `name`, and the `places` that it has locked."""

    def __init__(self, call: Call, terms: Fields) -> None:
        self.call = call
        self.system = call.system
        self.terms = terms
        self.result: Fields | None = None  # set once the change is in place
        self.torn = False  # the change is neither made nor undone
        self._note: Note | None = None
        self._scratch: list[str] = []
        self._changed_directories: set[str] = set()

    def confirm(self, reals: Sequence[str]) -> None:
        """Make sure that the daemon locked these very files. If not, it asks again."""
        found = self.system.stat_each(reals)
        self.call.places = [described(real, entry) for real, entry in zip(reals, found)]
        if self.call.places != [tuple(place) for place in self.terms["places"]]:
            raise FarhandError("moved", "the path leads elsewhere")

    @property
    def note(self) -> Note | None:
        """None on a host with nowhere to write."""
        machine = self.call.machine
        if self._note is None and machine.state is not None:
            try:
                note = Note(machine, self.terms["name"])
            except FileNotFoundError:
                machine.private("notes")  # somebody has cleared out the private directory
                note = Note(machine, self.terms["name"])
            try:
                wait_for_lock([note.file], self.call.check)
                if note.records() != []:
                    raise FarhandError("cancelled", "the mutation was withdrawn")
            except BaseException:
                note.file.close()
                raise
            self._note = note
        return self._note

    def record(self, **record: object) -> None:
        if self.note is not None:
            self.note.add(**record)

    def scratch(self, path: str) -> str:
        """Announce a temporary file before it exists, so that it goes even if this worker dies."""
        self.record(scratch=path)
        self._scratch.append(path)
        return path

    def owns(self, path: str) -> bool:
        return path in self._scratch

    def consumed(self, path: str) -> None:
        """A temporary file has been renamed into place."""
        with suppress(ValueError):
            self._scratch.remove(path)

    def changed_directory(self, path: str) -> None:
        self._changed_directories.add(os.path.dirname(path))

    @contextmanager
    def creating(self, real: str) -> Iterator[None]:
        """Exclude other workers from a name that has no file to lock, by locking its directory."""
        directory = self.open_directory(os.path.dirname(real))
        try:
            wait_for_lock([directory] if directory else [], self.call.check)
            yield
        finally:
            if directory is not None:
                directory.close()

    def open_directory(self, path: str) -> File | None:
        try:
            return self.system.open_directory(path)
        except PermissionError:
            return None  # a drop box, which can be written to but not opened

    def __enter__(self) -> Mutation:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if not self.torn and not isinstance(error, ConnectionError):
                self._finish(error)
        finally:
            if self._note is not None:
                self._note.file.close()

    def _note_outcome(self, note: Note) -> None:
        """A note that takes no more must not change the answer, or keep temporary files."""
        try:
            note.add(outcome=UNDONE if self.result is None else LANDED, result=self.result)
        except ConnectionError:
            raise
        except OSError:
            if self.result is None:  # its intent, with the staged file gone, could pass for landed
                discard(self.call.machine, note.path)

    def _finish(self, error: BaseException | None) -> None:
        if self._note is not None:
            self._note_outcome(self._note)
        discard(self.call.machine, *self._scratch)
        try:
            for path in self._changed_directories:
                directory = self.open_directory(path)
                if directory is not None:
                    with directory:
                        directory.sync()
        except OSError as failure:
            if failure.errno != errno.ENOENT:
                error = failure
        if error is not None and self.result is not None:
            # An ordinary error would say that nothing happened.
            raise FarhandError(
                "outcome_unknown", f"the change was made, but may not be on the disk: {error}"
            )


def creation_mode(call: Call, directory: str, mode: int) -> int:
    """The mode to create with, so that the caller's umask applies as the kernel would apply it."""
    if call.umask is None:
        return mode
    with suppress(OSError, AttributeError):
        os.getxattr(directory, "system.posix_acl_default")
        return mode  # a default ACL takes the umask's place
    return mode & ~call.umask


def make_parents(call: Call, real: str) -> None:
    parent = os.path.dirname(real)
    call.system.make_directories(parent, creation_mode(call, os.path.dirname(parent), 0o777))


def temporary_name(real: str, token: str | None = None) -> str:
    return os.path.join(os.path.dirname(real), f"{TEMPORARY_PREFIX}{token or os.urandom(8).hex()}")
