"""What the two SSH transports share."""

import shlex
from collections.abc import Sequence

import trio

from farhand.daemon.transports.ssh.config import Resolved
from farhand.daemon.transports.transport import Transport


class SshTransport(Transport):
    def __init__(self, resolved: Resolved, tasks: trio.Nursery) -> None:
        self.endpoint, self.user = resolved.endpoint, resolved.get("user")
        self.connect_seconds = resolved.connect_timeout or 0
        self._resolved = resolved
        self._tasks = tasks


def remote_command(argv: Sequence[str]) -> str:
    """The login shell reads this, so a word must hold no quote, backslash, `!` or newline."""
    return f"exec {shlex.join(argv)}"
