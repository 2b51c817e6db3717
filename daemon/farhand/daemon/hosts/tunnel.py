"""The daemon's end of a forward's connections on one link."""

import itertools
import socket
from collections.abc import Callable
from contextlib import closing

import trio

from farhand.daemon.hosts.link import Link, checked
from farhand.daemon.nurseries import open_nursery_with_one_error
from farhand.protocol.errors import FarhandError
from farhand.worker.contract import operations
from farhand.worker.contract import tunnel_records as records
from farhand.worker.contract.tunnel import Connection, TunnelEnd

_INPUT_WINDOW_BYTES = 2 << 20  # as much as sshd lets into a channel at once
_MAX_INPUT_BYTES = 64 << 20
_MAX_REASON_BYTES = 200


class Tunnel(TunnelEnd):
    """Its call keeps the link from idling out. Whoever makes one must `run` it.

    `report` hears of each connection that the host tries: None, or why it failed.
    """

    def __init__(self, link: Link, port: int, report: Callable[[str | None], None]) -> None:
        super().__init__(lambda data: self._call.feed(data))
        self.link = link
        self.scope = trio.CancelScope()  # cancelling it resets every connection
        self._call = link.start(operations.FORWARD_TUNNEL, operations.OnPort(port))
        self._port = port
        self._report = report
        self._numbers = itertools.count()

    def carry(self, stream: socket.socket) -> None:
        """Takes over the socket."""
        connection = Connection(next(self._numbers))
        self.connections[connection.number] = connection
        self._queue(records.OPEN, connection)
        self._attach(connection, stream)
        self._flush()

    async def run(self) -> None:
        """Returns when `scope` is cancelled. Raises FarhandError if the tunnel breaks."""
        try:
            with closing(self), self.scope:
                async with open_nursery_with_one_error() as nursery:
                    nursery.start_soon(self._serve_sockets)
                    await self._serve_link()
        finally:
            self.scope.cancel()
            self._call.abandon()

    async def _serve_link(self) -> None:
        try:
            while (part := await self._call.next_part()) is not None:
                self.receive(checked(part, operations.TunnelPart)["data"])
                if self._call.unused_input > _MAX_INPUT_BYTES:
                    raise records.TunnelError("it does not read what it is sent")
        except records.TunnelError as error:
            raise FarhandError("io_error", f"the host broke the protocol: {error}") from error
        self._call.result()
        raise FarhandError("io_error", "the host ended the forward")

    async def _serve_sockets(self) -> None:
        while True:
            # An epoll or kqueue descriptor is readable when any socket in it is ready.
            await trio.lowlevel.wait_readable(self.selector.fileno())
            for key, events in self.ready(0):
                while self._call.unused_input > _INPUT_WINDOW_BYTES:
                    await self._call.news.wait()
                self.handle(key, events)

    def _receive_opening(self, kind: int, number: int, payload: memoryview) -> None:
        if kind == records.OPEN:
            raise records.TunnelError("it tried to open a connection")
        if (connection := self.connections.get(number)) is None:
            return
        if kind == records.CONNECTED:
            return self._report(None)
        reason = bytes(payload[:_MAX_REASON_BYTES]).decode(errors="replace")
        self._report(f"the host could not connect to its port {self._port}: {reason}")
        self._drop(connection)
