"""The forwarded ssh agent, under a name that outlasts one connection.

sshd makes a new socket for each login. Commands are given a link to it, which each new worker
points at its own, so a job that was started before a reconnect still reaches the agent.
"""

from __future__ import annotations

import os
from contextlib import suppress

from .session import Session

VARIABLE = "SSH_AUTH_SOCK"
_MAX_SOCKET_BYTES = 103  # on macOS and the BSDs; Linux allows four more
_SECONDS = 5


class AgentLink:
    """`owner` names the daemon, so that people who share an account keep their own agents."""

    def __init__(self, session: Session, owner: str | None) -> None:
        self._system = session.system
        self.socket = session.system.environ.get(VARIABLE)
        self.path: str | None = None
        if self.socket and owner and session.private_directory:
            path = f"{session.private_directory}/ag-{owner}"
            # A host that is entered through another can inherit the link, and share its home.
            if path != self.socket and len(os.fsencode(path)) <= _MAX_SOCKET_BYTES:
                self.path = path

    def claim(self) -> None:
        """Point the link at this login's socket. If that fails, commands get the socket itself."""
        if self.path and self.socket:
            temporary = f"{self.path}.{os.urandom(4).hex()}"
            try:
                self._system.symlink(self.socket, temporary)
                self._system.rename(temporary, self.path)
            except OSError:
                self.path = None

    def choose(self, from_login: str | None) -> str | None:
        """An agent that the start-up files chose is respected, for as long as it is there."""
        if from_login and from_login != self.socket:
            with suppress(OSError):
                self._system.stat(from_login)
                return from_login
        return self.path or self.socket or from_login


def trouble_with(session: Session, socket: str) -> str | None:
    """Why the agent cannot be used. A forwarded socket is there even when nothing is behind it."""
    try:
        session.system.stat(socket)
        if program := session.program("ssh-add"):
            env = {**session.environment, VARIABLE: socket}
            status, stdout, stderr = session.run((program, "-l"), seconds=_SECONDS, env=env)
            if status and b"no identities" not in stdout:
                return f"{socket}: {stderr.decode(errors='replace').strip()}"
    except OSError as error:
        return f"{socket}: {error.strerror}"
    return None
