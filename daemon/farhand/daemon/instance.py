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


def _try_lock(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_running(socket_path: str) -> bool:
    """Whether a daemon has the claim, be it starting, serving or stopping."""
    with suppress(FileNotFoundError), open(f"{socket_path}.lock", "rb") as lock:
        return not _try_lock(lock.fileno(), fcntl.LOCK_SH)
    return False


def holder(socket_path: str) -> int | None:
    """The pid of that daemon."""
    with suppress(FileNotFoundError, ValueError), open(f"{socket_path}.lock", "rb") as lock:
        return int(lock.readline()) if is_running(socket_path) else None
    return None


def _answers(socket_path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return probe.connect_ex(socket_path) == 0


class Claim:
    """The socket's lock file, which this process holds until it ends."""

    def __init__(self, socket_path: str) -> None:
        self._path = f"{socket_path}.lock"
        self._fd = self._open()

    def _open(self) -> int:
        return os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)

    def try_take(self) -> bool:
        if not _try_lock(self._fd, fcntl.LOCK_EX):
            return False
        with suppress(OSError):  # the claim is the lock, which needs no room on a full disk
            os.pwrite(self._fd, f"{os.getpid()}\n".encode(), 0)  # only this line is ever read
        return True

    def renew(self) -> None:
        """Put the file back if it has gone, as when macOS sweeps /tmp of files three days old.

        Until then, a second daemon is kept off by finding that the socket answers.
        """
        with suppress(OSError):
            spare = self._open()
            if not os.path.sameopenfile(spare, self._fd) and _try_lock(spare, fcntl.LOCK_EX):
                spare, self._fd = self._fd, spare
                self.try_take()
            os.close(spare)


def claim(socket_path: str, *, activated: bool) -> Claim:
    """Hold the socket's lock until this process ends. `activated` means systemd is listening."""
    make_private_directory(os.path.dirname(socket_path))
    deadline = time.monotonic() + _HANDOVER_SECONDS
    claimed = Claim(socket_path)
    while not claimed.try_take():
        if not activated and _answers(socket_path):
            raise AlreadyRunning
        if time.monotonic() > deadline:
            pid = holder(socket_path)
            raise FarhandError(
                "busy",
                f"another daemon holds {socket_path}.lock but does not answer; "
                f"if it is stuck, `kill -9 {pid}`",
            )
        time.sleep(0.02)
    if not activated and _answers(socket_path):
        raise AlreadyRunning  # systemd's socket, whose daemon needs the lock that we now drop
    return claimed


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
