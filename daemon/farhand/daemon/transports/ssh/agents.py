"""Which ssh-agent a client has, and forwarding a live one over a connection that clients share.

A login outlives the client that made it, and often that client's agent too. So what is forwarded is
a socket of the daemon's, which passes each connection on to an agent that answers at that moment.
It passes bytes on unread, so the agent still learns that a request was forwarded, and from where.
"""

import os
import secrets
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress

import trio

from farhand.daemon.transports.ssh.config import Resolved, account_home

_VARIABLE = "SSH_AUTH_SOCK"
_MAX_AGENTS = 16
_MAX_CONNECTIONS = 64  # a host decides how many there are
_RETRY_SECONDS = 1


def identity_agent(resolved: Resolved, env: Mapping[str, str]) -> str | None:
    """The socket of the agent that ssh would log in with."""
    setting = resolved.get("identityagent", _VARIABLE)
    if setting == "none":
        return None
    return _socket_path(f"${setting}" if setting == _VARIABLE else setting, env)


def forwards_agent(resolved: Resolved) -> bool:
    setting = resolved.get("forwardagent", "no")
    return setting != "no" and (setting, resolved.get("identityagent")) != ("yes", "none")


def forwarded_agent(resolved: Resolved, env: Mapping[str, str]) -> str | None:
    """The socket of the agent that ssh would forward, for a host that `forwards_agent`."""
    setting = resolved.get("forwardagent")
    return identity_agent(resolved, env) if setting == "yes" else _socket_path(setting, env)


def _socket_path(setting: str, env: Mapping[str, str]) -> str | None:
    if setting.startswith("$"):
        return env.get(setting[1:]) or None
    return account_home() + setting[1:] if setting.startswith("~/") else setting


def has_unexpanded_path(resolved: Resolved) -> bool:
    """`ssh -G` expands tokens such as %h in an agent's path, unless it is an old one."""
    return "%" in resolved.get("identityagent") + resolved.get("forwardagent")


class AgentRelay:
    """Serves one login, from when it is made until `close`."""

    def __init__(self, directory: str, tasks: trio.Nursery) -> None:
        # No longer than the name of the daemon's own socket, since a socket's path must be short.
        self.path = f"{directory}/agent.{secrets.token_urlsafe(4)}"
        self.longest_wait = 0.0  # in seconds, for an agent's answer
        self._agents: dict[str, None] = {}  # the latest to be offered is last
        self._scope = trio.CancelScope()
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(self.path)
            os.chmod(self.path, 0o600)
            listener.listen()
        except OSError:
            listener.close()
            raise
        tasks.start_soon(self._serve, trio.socket.from_stdlib_socket(listener))

    def offer(self, agent: str | None) -> None:
        if agent is not None and agent != self.path:
            self._agents.pop(agent, None)
            self._agents[agent] = None
            if len(self._agents) > _MAX_AGENTS:
                del self._agents[next(iter(self._agents))]

    def close(self) -> None:
        self._scope.cancel()

    async def _serve(self, listener: trio.socket.SocketType) -> None:
        try:
            with self._scope, listener:
                async with trio.open_nursery() as connections:
                    while True:
                        try:
                            connection, _ = await listener.accept()
                        except OSError:  # such as being out of descriptors
                            await trio.sleep(_RETRY_SECONDS)
                            continue
                        if len(connections.child_tasks) < _MAX_CONNECTIONS:
                            connections.start_soon(self._pass_on, trio.SocketStream(connection))
                        else:
                            connection.close()
        finally:
            with suppress(OSError):
                os.unlink(self.path)

    async def _pass_on(self, asker: trio.SocketStream) -> None:
        asked = trio.current_time()

        def note_request() -> None:
            nonlocal asked
            asked = trio.current_time()

        def note_answer() -> None:
            self.longest_wait = max(self.longest_wait, trio.current_time() - asked)

        async with asker:
            if (agent := await self._connect()) is not None:
                async with agent, trio.open_nursery() as directions:
                    directions.start_soon(_copy, asker, agent, note_request)
                    await _copy(agent, asker, note_answer)
                    directions.cancel_scope.cancel()

    async def _connect(self) -> trio.SocketStream | None:
        for path in reversed(list(self._agents)):
            with suppress(OSError, ValueError):
                return await trio.open_unix_socket(path)
        return None


async def _copy(
    source: trio.SocketStream, sink: trio.SocketStream, note: Callable[[], None]
) -> None:
    with suppress(trio.BrokenResourceError):
        async for data in source:
            note()
            await sink.send_all(data)
    with suppress(trio.BrokenResourceError):
        await sink.send_eof()
