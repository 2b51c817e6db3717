"""Where client and daemon meet."""

from __future__ import annotations

import os
import stat

from farhand.protocol.errors import FarhandError
from farhand.protocol.platforms import MAX_SOCKET_PATH_BYTES


def _socket_directory() -> str:
    """cron and some agents drop the variable, and must still find the same daemon."""
    uid = os.getuid()
    for runtime in (os.environ.get("XDG_RUNTIME_DIR", ""), f"/run/user/{uid}"):
        # After `su`, the variable can still name the previous user's directory.
        if os.path.isdir(runtime) and os.stat(runtime).st_uid == uid:
            return f"{runtime}/farhand"
    return f"/tmp/farhand-{uid}"


def socket_path() -> str:
    if not (path := os.environ.get("FARHAND_SOCKET")):
        path = f"{_socket_directory()}/control.sock"
    path = os.path.abspath(path)
    if len(os.fsencode(path)) > MAX_SOCKET_PATH_BYTES:
        raise FarhandError(
            "config",
            f"the socket path {path} is over {MAX_SOCKET_PATH_BYTES} bytes; "
            "set FARHAND_SOCKET to a shorter one",
        )
    return path


def xdg_directory(variable: str, default: str) -> str:
    """An XDG base directory; `default` is relative to the home directory."""
    base = os.environ.get(variable, "")
    return base if os.path.isabs(base) else os.path.expanduser(f"~/{default}")


def make_private_directory(path: str) -> None:
    """Create `path` with mode 0700, or make sure that nobody else can write to it."""
    try:
        os.makedirs(path, 0o700, exist_ok=True)
        status = os.stat(path)
    except OSError as error:
        raise FarhandError("config", f"cannot create {path}: {error.strerror}") from error
    if status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise FarhandError(
            "config",
            f"{path} must belong to you and be writable by you alone; "
            "run chmod 700 on it, or set FARHAND_SOCKET to a path in a private directory",
        )
