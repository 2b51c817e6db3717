"""Starting the daemon on demand."""

import _socket
import fcntl
import os
import subprocess
import sys
from contextlib import suppress

from farhand.client.connection import connect
from farhand.protocol.errors import FarhandError
from farhand.protocol.rendezvous import make_private_directory

# These are this client's choices, and must not become the defaults of others.
_PERSONAL = ("FARHAND_HOST", "FARHAND_CWD", "FARHAND_CLIENT", "FARHAND_CONNECT_TIMEOUT")
# A client may be a systemd service, for which the daemon must not report "ready" or "stopping".
_WITHHELD = (*_PERSONAL, "NOTIFY_SOCKET")


def launch(path: str) -> _socket.socket:
    """Start a daemon at `path`, unless another client gets there first, and connect to it."""
    make_private_directory(os.path.dirname(path))
    with open(os.open(f"{path}.start", os.O_CREAT | os.O_RDWR, 0o600)) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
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
