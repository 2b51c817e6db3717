"""The working directory and variables that a client has chosen for itself on each host.

Those of a named client are kept in a private file, so that a new connection or a new daemon never
sends its relative paths somewhere else.
"""

import hashlib
import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from farhand.daemon import locations
from farhand.protocol.errors import FarhandError

_UNUSED_SECONDS = 30 * 86400  # as long as what the client has read is remembered


class Workspace(NamedTuple):
    cwd: str | None = None
    env: Mapping[str, str] = {}


class Workspaces:
    """A client that comes back with another `cwd_flag` is meant to start there, so it has none."""

    def __init__(self, client: str | None, cwd_flag: str | None = None) -> None:
        self._unnamed: dict[str, Workspace] = {}
        self._file = None
        if client is not None:
            key = hashlib.sha256(json.dumps([client, cwd_flag]).encode()).hexdigest()[:32]
            self._file = Path(locations.state_directory(), "workspaces", key)

    def on(self, host: str) -> Workspace:
        return self._all().get(host, Workspace())

    def _all(self) -> dict[str, Workspace]:
        """The file is read each time, since other connections can have the same name."""
        if self._file is None:
            return self._unnamed
        if not os.path.exists(self._file):
            return {}
        try:
            stored = json.loads(self._file.read_bytes())
            workspaces = {host: Workspace(*fields) for host, fields in stored.items()}
        except (OSError, ValueError, TypeError, AttributeError) as error:
            message = f"cannot read this client's workspace ({error}); remove {self._file}"
            raise FarhandError("config", message) from error
        with suppress(OSError):
            os.utime(self._file)
        return workspaces

    def set(self, host: str, workspace: Workspace) -> None:
        if self._file is None:
            self._unnamed[host] = workspace
            return
        content = json.dumps(self._all() | {host: workspace})
        staged = self._file.with_suffix(f".{os.getpid()}")
        try:
            staged.parent.mkdir(0o700, exist_ok=True)
            staged.touch(0o600)
            staged.write_text(content)
            staged.replace(self._file)
        except OSError as error:
            message = f"the workspace is unchanged, as {staged.parent} cannot be written"
            raise FarhandError("io_error", f"{message}: {error.strerror}") from error
        for other in staged.parent.iterdir():
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                    other.unlink()
