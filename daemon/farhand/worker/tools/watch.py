"""The watch tool. It polls, which works on any filesystem, and is prodded after mutations."""

from __future__ import annotations

import errno
import time

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.paths import anchored, locate
from farhand.worker.system.primitives import kind_of
from farhand.worker.system.versions import ABSENT, version_of_bytes

from .read import open_source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from farhand.worker.calls.call import Call
    from farhand.worker.calls.paths import Location
    from farhand.worker.system.primitives import Stat

_POLL_SECONDS = 0.25
# Timestamps are coarse, so for this long after a change another can leave them as they are.
_UNSETTLED_SECONDS = 2.5
_MAX_EXAMINED_ENTRIES = 2000
_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def watch(call: Call, *, path: str) -> NoReturn:
    observer = _Observer(call, path)
    reported, failed = None, False
    while True:
        try:
            kind, version = state = observer.look()
        except (OSError, FarhandError) as error:
            # It changed during the look, or is unreadable: an error only if it always was.
            passing = isinstance(error, OSError) or error.code == "wrong_type"
            if not passing or (failed and reported is None):
                raise
            failed = True
        else:
            if state != reported:
                reported = state
                hidden = {"hidden": observer.hidden} if observer.hidden else {}
                call.emit(
                    {"path": anchored(call, path), "type": kind, "version": version, **hidden}
                )
        call.pause(_POLL_SECONDS)


class _Observer:
    """Reads a file, or lists a directory, only while its metadata leave room for a change."""

    def __init__(self, call: Call, path: str) -> None:
        self._call = call
        self._path = path
        self._seen: Stat | None = None
        self._seen_at = 0.0
        self._settled = False
        self._version = ABSENT
        self._names: list[str] = []
        self.hidden = 0  # how many of the directory's entries the policy leaves out

    def look(self) -> tuple[str | None, str]:
        """The type and the version."""
        self._call.seal_cache.clear()
        try:
            return self._look_at(locate(self._call, self._path))
        except OSError as error:
            self._seen = None
            if error.errno not in _LEADS_NOWHERE:
                raise
            return None, ABSENT

    def _look_at(self, location: Location) -> tuple[str, str]:
        found = self._call.system.stat(location.real)
        kind, now = kind_of(found.mode), time.monotonic()
        if found != self._seen:
            self._seen, self._seen_at, self._settled = found, now, False
        if not self._settled:
            self._read(location, found)
            self._settled = now - self._seen_at > _UNSETTLED_SECONDS
        return kind, self._of_entries(location) if kind == "directory" else self._version

    def _read(self, location: Location, found: Stat) -> None:
        call = self._call
        if kind_of(found.mode) == "file":
            with open_source(call, location) as source:
                self._version = source.version
        elif kind_of(found.mode) == "directory":
            names, self.hidden = call.guard.visible(call, location.path, location.real)
            self._names = names[:_MAX_EXAMINED_ENTRIES]
            # For the entries that are not examined, the directory's time tells of a replacement.
            rest = found.mtime_ns if len(names) > len(self._names) else None
            self._version = version_of_bytes(ascii((names, rest)).encode())
        else:
            self._version = version_of_bytes(repr(found).encode())

    def _of_entries(self, location: Location) -> str:
        stats = self._call.system.stat_each([f"{location.real}/{name}" for name in self._names])
        # A subdirectory's times would tell of changes further down, which may be denied.
        kept = [stat for stat in stats if stat and kind_of(stat.mode) != "directory"]
        return version_of_bytes(ascii((self._version, kept)).encode())
