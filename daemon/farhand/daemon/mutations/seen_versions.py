"""Which version of each file a client has seen, how much of it, and by which paths."""

import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec

from farhand.daemon.mutations.journal import Journal
from farhand.daemon.mutations.shown import WHOLE, Shown
from farhand.worker.contract.files import ABSENT
from farhand.worker.contract.messages import FileKey, VersionSource

_REFRESH_SECONDS = 3600
# A path that leads to a file of another name has a row too, under the path with this after it.
# Its `version` is that file's name.
_LINK_SUFFIX = b"\0"


class _Seen(NamedTuple):
    version: bytes
    was_read: bool  # else the client has only written it
    written: float  # when the client itself last changed it
    at: float
    shown: Shown


def _blob(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class SeenVersions:
    def __init__(self, journal: Journal, client: str, *, lasting: bool) -> None:
        self._execute = partial(journal.execute, lasting=lasting)
        self._client = _blob(client)
        self._lasting = lasting

    def _row(self, endpoint: str, file: bytes) -> _Seen | None:
        for version, was_read, written, at, shown in self._execute(
            "SELECT version, was_read, written, at, shown FROM memory "
            "WHERE client = ? AND endpoint = ? AND file = ?",
            (self._client, _blob(endpoint), file),
        ):
            shown = WHOLE if shown is None else msgspec.json.decode(shown, type=Shown)
            return _Seen(version, was_read, written, at, shown)
        return None

    def _store(self, endpoint: str, file: bytes, seen: _Seen) -> None:
        shown = None if seen.shown == WHOLE else msgspec.json.encode(seen.shown)
        self._execute(
            "REPLACE INTO memory VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (self._client, _blob(endpoint), file, *seen[:-1], shown),
        )

    def _delete(self, endpoint: str, low: bytes, high: bytes) -> None:
        self._execute(
            "DELETE FROM memory WHERE client = ? AND endpoint = ? AND file BETWEEN ? AND ?",
            (self._client, _blob(endpoint), low, high),
        )

    def _get(self, endpoint: str, key: FileKey) -> _Seen | None:
        for file in reversed(_files(key)):  # the inode knows of changes through other names
            if (seen := self._row(endpoint, file)) is not None:
                return seen
        return None

    def _put(self, endpoint: str, path: str, key: FileKey, seen: _Seen) -> None:
        for file in _files(key):
            self._store(endpoint, file, seen)
        link = _blob(path) + _LINK_SUFFIX
        if path == key[0]:
            self._delete(endpoint, link, link)
        else:
            self._store(endpoint, link, seen._replace(version=_blob(key[0]), shown=WHOLE))

    def _led_to(self, endpoint: str, path: str, *, or_written: bool = False) -> bytes | None:
        """The file that the client last read by this path, if any."""
        link = self._row(endpoint, _blob(path) + _LINK_SUFFIX)
        seen = link or self._row(endpoint, _blob(path))
        if seen is None or not (seen.was_read or or_written):
            return None
        return link.version if link else _blob(path)

    def read(
        self, endpoint: str, path: str, key: FileKey, version: str, shown: Shown, started: float
    ) -> None:
        """`path` is absolute, but otherwise as it was typed."""
        seen, now = self._get(endpoint, key), time.time()
        latest = _Seen(_blob(version), True, seen.written if seen else 0, now, shown)
        if seen is not None and seen.version == latest.version:
            latest = latest._replace(shown=seen.shown.followed_by(shown))
        elif seen is not None and started < seen.written <= now:
            # The client's own write overtook this read.
            latest = latest._replace(version=seen.version, shown=seen.shown)
        same = seen == latest._replace(at=seen.at) if seen else False
        fresh = seen is not None and now - seen.at <= _REFRESH_SECONDS
        if not (same and fresh and self._led_to(endpoint, path) == _blob(key[0])):
            self._put(endpoint, path, key, latest)

    def shown(self, endpoint: str, key: FileKey, version: str | None = None) -> Shown:
        """What the client was shown of the file, provided that it was of `version`, if given."""
        seen = self._get(endpoint, key)
        if seen is None or (version is not None and _blob(version) != seen.version):
            return Shown()
        return seen.shown

    def expectation(
        self, endpoint: str, path: str, key: FileKey, *, must_know: bool
    ) -> tuple[str | None, VersionSource]:
        """The version that the file must have for this client to change it, and why."""
        if self._led_to(endpoint, path, or_written=must_know) not in (None, _blob(key[0])):
            return ABSENT, "relinked"
        seen = self._get(endpoint, key)
        if seen is None or not (seen.was_read or must_know):
            return ABSENT if must_know else None, "unread"
        partly = must_know and seen.shown.first_gap is not None
        return seen.version.decode(errors="surrogatepass"), "partly_read" if partly else "read"

    def changed(
        self,
        endpoint: str,
        path: str,
        key: FileKey,
        versions: tuple[str, str],
        *,
        whole: bool,
        encoding: str | None,
    ) -> None:
        """`versions` are the old and the new. `whole` says that the client gave all the content."""
        seen, now = self._get(endpoint, key), time.time()
        old, new = map(_blob, versions)
        if whole:
            shown = replace(WHOLE, encoding=encoding)
        elif seen is not None and (seen.was_read or seen.version == old):
            # An edit may move lines, so of a file that was partly shown, no part counts any more.
            knew_all = seen.version == old and seen.shown.first_gap is None
            spans = WHOLE.spans if knew_all else ()
            shown = replace(seen.shown, spans=spans, encoding=encoding or seen.shown.encoding)
        else:
            return
        self._put(endpoint, path, key, _Seen(new, bool(seen and seen.was_read), now, now, shown))

    def forget(self, endpoint: str, path: str, key: FileKey) -> None:
        """Of the file and the path to it, or of the directory and all beneath it."""
        for name in {*_files(key), _blob(path.rstrip("/"))}:
            self._delete(endpoint, name, name + _LINK_SUFFIX)
            self._delete(endpoint, name + b"/", name + b"/\xff")

    def close(self) -> None:
        if not self._lasting:
            self._execute("DELETE FROM memory WHERE client = ?", (self._client,))


def _files(key: FileKey) -> list[bytes]:
    return [_blob(name) for name in key if name is not None]
