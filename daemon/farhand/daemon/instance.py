"""Making sure that one socket has exactly one daemon."""

import fcntl
import os
import socket
import stat
import time
from contextlib import suppress

from farhand.protocol.errors import FarhandError
from farhand.protocol.rendezvous import make_private_directory

_HANDOVER_SECONDS = 40  # a daemon that is stopping holds the lock until its mutations settle
_BACKLOG = 1024


class AlreadyRunning(Exception):
    pass


def _try_lock(socket_path: str, flags: int = 0) -> int | None:
    fd = os.open(f"{socket_path}.lock", os.O_RDWR | flags, 0o600)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        return None
    return fd


def is_running(socket_path: str) -> bool:
    with suppress(FileNotFoundError):
        if (fd := _try_lock(socket_path)) is None:
            return True
        os.close(fd)
    return False


def _answers(socket_path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return probe.connect_ex(socket_path) == 0


def claim(socket_path: str, *, activated: bool) -> None:
    """Hold the socket's lock until this process ends. `activated` means systemd is listening."""
    make_private_directory(os.path.dirname(socket_path))
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while _try_lock(socket_path, os.O_CREAT) is None:
        if not activated and _answers(socket_path):
            raise AlreadyRunning
        if time.monotonic() > deadline:
            raise FarhandError(
                "busy", f"another daemon holds {socket_path}.lock but does not answer"
            )
        time.sleep(0.02)
    if not activated and _answers(socket_path):
        raise AlreadyRunning  # systemd's socket, whose daemon needs the lock that we now drop


def listen(socket_path: str) -> socket.socket:
    """Replace any stale socket. The caller has the claim."""
    with suppress(FileNotFoundError):
        if not stat.S_ISSOCK(os.lstat(socket_path).st_mode):
            raise FarhandError("config", f"{socket_path} is not a socket; move it away")
        os.unlink(socket_path)
    listener = socket.socket(socket.AF_UNIX)
    umask = os.umask(0o177)
    try:
        listener.bind(socket_path)
    finally:
        os.umask(umask)
    listener.listen(_BACKLOG)
    return listener
