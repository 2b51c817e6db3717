"""Connecting to the daemon's socket, and starting the daemon on demand."""

import _socket  # `socket` would add a quarter to the time of a CLI command
import os
import sys

from farhand.protocol import platforms, rendezvous
from farhand.protocol.errors import FarhandError

# These are this client's choices, and must not become the defaults of others.
_PERSONAL = ("FARHAND_HOST", "FARHAND_CWD", "FARHAND_CLIENT", "FARHAND_CONNECT_TIMEOUT")
# A client may be a systemd service, for which the daemon must not report "ready" or "stopping".
_WITHHELD = (*_PERSONAL, "NOTIFY_SOCKET")


def connect(path: str | None = None, *, start: bool = True) -> _socket.socket:
    """A socket to this user's daemon, which is started if need be and `start` allows."""
    path = path or rendezvous.socket_path()
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.connect(path)
        if (uid := platforms.peer_uid(connection)) != os.getuid():
            raise PermissionError(0, f"it is served by another user ({uid}); set FARHAND_SOCKET")
    except OSError as error:
        connection.close()
        if not isinstance(error, (FileNotFoundError, ConnectionRefusedError)):
            raise FarhandError("config", f"cannot use {path}: {error.strerror or error}") from error
        if not start:
            raise FarhandError("unreachable", f"no daemon is running at {path}") from error
        return _launch(path)
    return connection


def _launch(path: str) -> _socket.socket:
    """Start a daemon at `path`, unless another client gets there first, and connect to it."""
    import fcntl
    import subprocess
    from contextlib import suppress

    rendezvous.make_private_directory(os.path.dirname(path))
    try:
        turn = os.open(f"{path}.start", os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        reason = (
            f"{os.path.dirname(path)}: {error.strerror}; set FARHAND_SOCKET to a path elsewhere"
        )
        raise FarhandError("config", f"the daemon cannot start in {reason}") from error
    with open(turn) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with suppress(FarhandError):
            return connect(path, start=False)
        env = {name: value for name, value in os.environ.items() if name not in _WITHHELD}
        # This returns once the daemon is listening, or has failed.
        complaint = subprocess.run(
            [sys.executable, "-P", "-X", "utf8", "-m", "farhand.client.cli", "daemon", "--detach"],
            env=env | {"FARHAND_SOCKET": path},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
            check=False,
        ).stderr.decode(errors="replace")
    try:
        return connect(path, start=False)
    except FarhandError as error:
        reason = complaint.strip().removeprefix("farhand: ") or error.message
        raise FarhandError("config", f"the daemon did not start: {reason}") from error
