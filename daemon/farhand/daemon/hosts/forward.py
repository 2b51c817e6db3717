"""A port of this machine that leads to a port of a host. It outlasts the links that carry it."""

import socket
from typing import Generic, Protocol, TypeVar

import structlog
import trio

from farhand.daemon import logs
from farhand.daemon.hosts.link import Link
from farhand.daemon.hosts.listeners import accept_leaving_room
from farhand.daemon.hosts.tunnel import Tunnel
from farhand.protocol.errors import FarhandError
from farhand.protocol.results import Report
from farhand.worker.contract.tunnel import reset

_log = structlog.get_logger()
_CHECK_SECONDS = 0.25
_CROWDED_SECONDS = 0.05
_ACCEPTED_AT_ONCE = 64


class Permit(Protocol):
    """A forward's right to its host. Both methods raise `denied` once that is withdrawn."""

    async def check(self) -> None: ...

    async def link(self) -> Link:
        """Logs in if it must, and asks nobody anything."""


PermitT = TypeVar("PermitT", bound=Permit)


class Forward(Generic[PermitT]):
    """Owns `listeners`. Whoever makes one must `run` it."""

    def __init__(
        self,
        host: str,
        port: int,
        listeners: list[socket.socket],
        permit: PermitT,
        *,
        same_loopback: bool,
    ) -> None:
        self.host = host
        self.port = port
        self.permit = permit
        self.denial: FarhandError | None = None  # if that is what ended it
        self.local_port: int = listeners[0].getsockname()[1]
        self.address = f"127.0.0.1:{self.local_port}"
        self.same_loopback = same_loopback  # whether the host's loopback is this machine's too
        self.ended = trio.Event()
        self._listeners = listeners
        self._tunnels: list[Tunnel] = []  # one for each link, the newest last
        self._failures = 0
        self._problem: str | None = None
        self._scope = trio.CancelScope()

    def describe(self) -> Report:
        return {
            "host": self.host,
            "port": self.port,
            "address": self.address,
            "connections": sum(len(tunnel.connections) for tunnel in self._tunnels),
            "failures": self._failures,
            "problem": self._problem,
        }

    @property
    def stopping(self) -> bool:
        return self._scope.cancel_called

    async def stop(self) -> None:
        """Returns once the port is free."""
        self._scope.cancel()
        await self.ended.wait()

    async def run(self, link: Link) -> None:
        try:
            with self._scope:
                async with trio.open_nursery() as self._tasks:
                    self._tunnel_on(link)
                    for listener in self._listeners:
                        self._tasks.start_soon(self._accept, listener)
                    await self._supervise()
        except Exception as error:  # it would end the daemon
            _log.error("fault", where=logs.where(error))
        finally:
            for listener in self._listeners:
                listener.close()
            self.ended.set()

    async def _supervise(self) -> None:
        while True:
            await trio.sleep(_CHECK_SECONDS)
            try:
                await self.permit.check()
            except FarhandError as error:
                self._lose_permit(error)
            for tunnel in self._tunnels:
                # A retired link stays open only for the calls that are on it.
                if tunnel.link.retired and not tunnel.connections:
                    tunnel.scope.cancel()

    def _lose_permit(self, error: FarhandError) -> None:
        """A policy that cannot be read only suspends the forward, since that is mended soon."""
        if error.code == "denied":
            self.denial = error
            self._scope.cancel()
        self._note(error.message)
        for tunnel in self._tunnels:
            tunnel.scope.cancel()

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            await trio.lowlevel.wait_readable(listener)
            # Connections wait in the kernel's queue during a login.
            tunnel: Tunnel | FarhandError
            try:
                tunnel = self._tunnel_on(await self.permit.link())
            except FarhandError as error:
                tunnel = error
                if error.code == "denied":
                    self._lose_permit(error)
            for stream in await self._waiting_at(listener):
                if isinstance(tunnel, Tunnel):
                    tunnel.carry(stream)
                else:
                    self._report(tunnel.message)
                    reset(stream)

    async def _waiting_at(self, listener: socket.socket) -> list[socket.socket]:
        """It waits only when it has none to return."""
        streams: list[socket.socket] = []
        try:
            while len(streams) < _ACCEPTED_AT_ONCE:
                streams.append(accept_leaving_room(listener))
        except (BlockingIOError, ConnectionAbortedError):
            pass
        except OSError as error:
            if not streams:
                self._note(f"connections are waiting for the daemon: {error.strerror}")
                await trio.sleep(_CROWDED_SECONDS)
        return streams

    def _tunnel_on(self, link: Link) -> Tunnel:
        for tunnel in self._tunnels:
            if tunnel.link is link and not tunnel.scope.cancel_called:
                return tunnel
        self._tunnels.append(tunnel := Tunnel(link, self.port, self._report))
        self._tasks.start_soon(self._run_tunnel, tunnel)
        return tunnel

    async def _run_tunnel(self, tunnel: Tunnel) -> None:
        try:
            await tunnel.run()
        except FarhandError as error:
            if tunnel is self._tunnels[-1]:
                self._note(f"{error.message[:300]}; the next connection tries again")
        finally:
            self._tunnels.remove(tunnel)

    def _report(self, failure: str | None) -> None:
        self._failures += failure is not None
        self._note(failure)

    def _note(self, problem: str | None) -> None:
        if problem is not None and problem != self._problem:
            _log.warning("forward_failed", host=self.host, port=self.port, why=problem)
        self._problem = problem
