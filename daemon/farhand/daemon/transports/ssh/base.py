"""What the two SSH transports share."""

import shlex
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import structlog
import trio

from farhand.daemon.host_urls import bare_name
from farhand.daemon.pipes import Pipe
from farhand.daemon.transports.ssh.agents import (
    AgentRelay,
    forwarded_agent,
    forwards_agent,
    has_unexpanded_path,
)
from farhand.daemon.transports.ssh.config import Resolved
from farhand.daemon.transports.ssh.session_command import refusal, stays_on_host
from farhand.daemon.transports.transport import LoginAttempt, Transport

_log = structlog.get_logger()


class SshTransport(Transport):
    def __init__(self, resolved: Resolved, tasks: trio.Nursery, socket_directory: str) -> None:
        self.endpoint, self.user = resolved.endpoint, resolved.get("user")
        self.connect_seconds = resolved.connect_timeout or 0
        self._resolved = resolved
        self._tasks = tasks
        self._socket_directory = socket_directory
        self._relay: AgentRelay | None = None  # of the latest login

    async def open(self, argv: Sequence[str], login: LoginAttempt) -> Pipe:
        command = self._resolved.remote_command
        if command is not None and not (command and stays_on_host(command)):
            raise refusal(bare_name(self._resolved.name), command)
        if not forwards_agent(self._resolved) or has_unexpanded_path(self._resolved):
            return await self._log_in(argv, login, None)
        try:
            relay = self._relay = AgentRelay(self._socket_directory, self._tasks)
        except OSError as error:  # a full disk must not stop the login
            _log.warning("no agent relay", reason=str(error))
            return await self._log_in(argv, login, forwarded_agent(self._resolved, login.env))
        with ExitStack() as stack:
            stack.callback(relay.close)
            self.used_by(login.env)
            pipe = await self._log_in(argv, login, relay.path)
            if not pipe.ended:
                pipe.on_end.append(stack.pop_all().close)
        return pipe

    def used_by(self, env: Mapping[str, str]) -> None:
        if self._relay is not None:
            self._relay.offer(forwarded_agent(self._resolved, env))

    @abstractmethod
    async def _log_in(self, argv: Sequence[str], login: LoginAttempt, agent: str | None) -> Pipe:
        """As `open`. `agent` is the socket to forward, if any."""


def remote_command(argv: Sequence[str]) -> str:
    """The login shell reads this, so a word must hold no quote, backslash, `!` or newline."""
    return f"exec {shlex.join(argv)}"
