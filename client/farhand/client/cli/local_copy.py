"""The copy of a host's file that `farhand open` edits. Only this user can read it."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from farhand.client.cli.writes import content_params
from farhand.client.connection import Connection, Fields
from farhand.protocol.errors import FarhandError
from farhand.protocol.rendezvous import make_private_directory, xdg_directory
from farhand.protocol.rows import not_kept_notice

Stamp = tuple[int, int, int, int]


class LocalCopy:
    """`params` name the file, which need not exist yet."""

    def __init__(self, connection: Connection, params: Fields) -> None:
        self._params = params
        self.sudo: bool = params["sudo"]
        self.uploads = 0
        self.not_kept: str | None = None  # a notice, if the history lacks one of the uploads
        # Text that was not uploaded must outlast a reboot, so this is no temporary directory.
        copies = f"{xdg_directory('XDG_STATE_HOME', '.local/state')}/farhand/open"
        make_private_directory(os.path.dirname(copies))
        make_private_directory(copies)
        name = os.path.basename(params["path"])
        self.file = Path(tempfile.mkdtemp(dir=copies), "file" if name in ("", ".", "..") else name)
        try:
            self.file.touch(0o600)
            with self.file.open("wb") as file:
                self._version, self._digest = self._download(connection, file.write)
        except BaseException:
            shutil.rmtree(self.file.parent)
            raise
        self.fetched_stamp = self.stamp()
        self._unconfirmed: set[bytes] = set()  # digests of uploads that may have landed

    @property
    def target(self) -> str:
        path, cwd = self._params["path"], self._params["cwd"] or ""
        return (
            f"{self._params['host']}:{path if path.startswith('~/') else os.path.join(cwd, path)}"
        )

    def stamp(self) -> Stamp | None:
        """Differs after each save. None while an editor has moved the file aside."""
        try:
            found = self.file.stat()
        except FileNotFoundError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def _download(
        self, connection: Connection, keep: Callable[[bytes], object] = len
    ) -> tuple[str, bytes | None]:
        """The file's version and digest."""
        digest = hashlib.sha256()

        def receive(part: Fields) -> None:
            digest.update(part["data"])
            keep(part["data"])

        try:
            result = connection.call("read", self._params | {"stream": True}, receive)
        except FarhandError as error:
            if error.code != "not_found":
                raise
            self._params["host"] = error.details["host"]
            return "absent", None
        self._params |= {"host": result["host"], "path": result["path"]}
        return result["version"], digest.digest()

    def upload(self, connection: Connection) -> None:
        """Send the copy if the host lacks it. Raises `stale` if someone else changed the file."""
        stamp = self.stamp()
        if stamp is None or (self._digest is None and stamp == self.fetched_stamp):
            return
        # The editor may save again at any moment, so what is sent is a snapshot.
        with tempfile.TemporaryFile(dir=self.file.parent) as snapshot:
            with suppress(FileNotFoundError), self.file.open("rb") as file:
                shutil.copyfileobj(file, snapshot)
            if self.stamp() != stamp:
                raise FarhandError("busy", "the copy is still being written")
            snapshot.seek(0)
            digest = hashlib.file_digest(snapshot, "sha256").digest()
            if digest != self._digest or self._unconfirmed:
                self._send_unless_conflict(connection, snapshot, digest)

    def _send_unless_conflict(
        self, connection: Connection, snapshot: IO[bytes], digest: bytes
    ) -> None:
        try:
            self._send(connection, snapshot, digest)
        except FarhandError as error:
            if error.code != "stale":
                raise
            # It is no conflict if the text there is our own, as after a lost acknowledgement.
            version, on_host = self._download(connection)
            if on_host not in (digest, self._digest, *self._unconfirmed):
                raise
            self._version = version
            self._send(connection, snapshot, digest)

    def _send(self, connection: Connection, snapshot: IO[bytes], digest: bytes) -> None:
        os.lseek(snapshot.fileno(), 0, os.SEEK_SET)
        content, rest = content_params(snapshot.fileno())
        params = self._params | content | {"if_version": self._version}
        try:
            result = connection.call("write", params, input_fd=rest)
        except FarhandError as error:
            if error.code == "outcome_unknown":
                self._unconfirmed.add(digest)
            raise
        self._version, self._digest = result["version"], digest
        self._unconfirmed.clear()
        self.uploads += 1
        self.not_kept = self.not_kept or not_kept_notice(result)

    def discard(self) -> bool:
        """Remove the copy and its backup. False if more is there, which may be the user's work."""
        ours = (self.file.name, f"{self.file.name}~")
        others = False
        for path in self.file.parent.iterdir():
            if path.name in ours:
                path.unlink()
            else:
                others = True
        if not others:
            self.file.parent.rmdir()
        return not others
