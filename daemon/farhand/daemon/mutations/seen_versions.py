"""Which version of each file a client has seen."""

import time
from typing import NamedTuple

from farhand.daemon.mutations.journal import Journal
from farhand.worker.contract.files import ABSENT
from farhand.worker.contract.messages import FileKey, VersionSource

_REFRESH_SECONDS = 3600


class _Seen(NamedTuple):
    version: bytes
    was_read: bool  # else the client has only written it
    written: float  # when the client itself last changed it
    at: float


def _blob(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class SeenVersions:
    def __init__(self, journal: Journal, client: str, *, lasting: bool) -> None:
        self._journal = journal
        self._client = _blob(client)
        self._lasting = lasting
        self._table = "memory" if lasting else "seen_by_unnamed"

    def _get(self, endpoint: str, key: FileKey) -> _Seen | None:
        for file in reversed(_files(key)):  # the inode knows of changes through other names
            for row in self._journal.execute(
                f"SELECT version, was_read, written, at FROM {self._table} "
                "WHERE client = ? AND endpoint = ? AND file = ?",
                (self._client, _blob(endpoint), file),
            ):
                return _Seen(*row)
        return None

    def _put(self, endpoint: str, key: FileKey, seen: _Seen) -> None:
        for file in _files(key):
            self._journal.execute(
                f"REPLACE INTO {self._table} VALUES (?, ?, ?, ?, ?, ?, ?)",
                (self._client, _blob(endpoint), file, *seen),
            )

    def read(self, endpoint: str, key: FileKey, version: str, started: float) -> None:
        seen, now = self._get(endpoint, key), time.time()
        if seen is not None and started < seen.written <= now:
            version = seen.version.decode()  # the client's own write overtook this read
        same = seen is not None and seen.was_read and seen.version == _blob(version)
        if seen is None or not same or now - seen.at > _REFRESH_SECONDS:
            self._put(endpoint, key, _Seen(_blob(version), True, seen.written if seen else 0, now))

    def expectation(
        self, endpoint: str, key: FileKey, *, must_know: bool
    ) -> tuple[str | None, VersionSource]:
        """The version that the file must have for this client to change it, and why."""
        seen = self._get(endpoint, key)
        if seen is not None and (seen.was_read or must_know):
            return seen.version.decode(errors="surrogatepass"), "read"
        return ABSENT if must_know else None, "unread"

    def changed(self, endpoint: str, key: FileKey, old: str, new: str, *, whole: bool) -> None:
        """`whole` says that the client gave all of the new content."""
        seen, now = self._get(endpoint, key), time.time()
        if whole or (seen is not None and (seen.was_read or seen.version == _blob(old))):
            self._put(endpoint, key, _Seen(_blob(new), bool(seen and seen.was_read), now, now))

    def forget(self, endpoint: str, key: FileKey) -> None:
        """Of the file, or of the directory and all beneath it."""
        path, *_ = files = _files(key)
        for low, high in [(file, file) for file in files] + [(path + b"/", path + b"/\xff")]:
            self._journal.execute(
                f"DELETE FROM {self._table} WHERE client = ? AND endpoint = ? "
                "AND file BETWEEN ? AND ?",
                (self._client, _blob(endpoint), low, high),
            )

    def close(self) -> None:
        if not self._lasting:
            self._journal.execute("DELETE FROM seen_by_unnamed WHERE client = ?", (self._client,))


def _files(key: FileKey) -> list[bytes]:
    return [_blob(name) for name in key if name is not None]
