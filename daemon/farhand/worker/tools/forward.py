"""The host's end of a forward. One call, and so one thread, carries all of its connections."""

from __future__ import annotations

import errno
import os
import selectors
import socket
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.commands.ports import is_listened_on
from farhand.worker.contract import tunnel_records as records
from farhand.worker.contract.tunnel import LOOPBACKS, Connection, TunnelEnd, network_id
from farhand.worker.system import open_files

if TYPE_CHECKING:
    from farhand.worker.contract import operations

_ACKNOWLEDGE_BYTES = 128 << 10  # so that a small request costs no frame of its own for this
_IDLE_SECONDS = 60


@implements(lambda: operations.FORWARD_PROBE)
def forward_probe(call: Call, request: operations.OnPort) -> operations.Probed:
    """Makes no connection, since a debugger may accept only one."""
    _require_python(call)
    return {"listening": is_listened_on(call.machine, request.port), "network": network_id()}


@implements(lambda: operations.FORWARD_TUNNEL)
def forward_tunnel(call: Call, request: operations.OnPort) -> operations.NoResult:
    """Runs until it is cancelled."""
    _require_python(call)
    bell, ringer = socket.socketpair()
    end = _HostEnd(request.port, lambda data: call.emit({"data": data}))
    unacknowledged = 0

    def ring() -> None:
        with suppress(OSError):  # it is ringing already, or the call has ended
            ringer.send(b"!")

    def take_input() -> None:
        nonlocal unacknowledged
        call.check()
        for _ in range(len(call.input)):
            data = call.input.popleft()
            end.receive(data)
            unacknowledged += len(data)
            if unacknowledged >= _ACKNOWLEDGE_BYTES:
                call.acknowledge_input(unacknowledged)
                unacknowledged = 0

    with bell, ringer, closing(end):
        ringer.setblocking(False)
        end.selector.register(bell, selectors.EVENT_READ, lambda _: bell.recv(4096))
        call.on_wake = ring
        take_input()
        while True:
            for key, events in end.ready(_IDLE_SECONDS):
                end.handle(key, events)
                take_input()


def _require_python(call: Call) -> None:
    if not call.system.native:
        raise FarhandError(
            "invalid_request",
            "forwarding a port needs Python 3.8 or newer on the host, and this one has only sh",
        )


class _HostEnd(TunnelEnd):
    def __init__(self, port: int, send: Callable[[bytes], None]) -> None:
        super().__init__(send)
        self._port = port
        self._dialling: dict[Connection, socket.socket] = {}

    def _receive_opening(self, kind: int, number: int, payload: memoryview) -> None:
        connection = self.connections[number] = Connection(number)
        self._dial(connection, LOOPBACKS, None)

    def _dial(
        self, connection: Connection, addresses: Sequence[tuple[int, str]], failure: str | None
    ) -> None:
        """Try each address in turn. The first one's `failure` is told, as IPv6 may be absent."""
        if not addresses:
            self._queue(records.REFUSED, connection, str(failure).encode())
            return self._drop(connection)
        (family, address), *others = addresses
        try:
            stream = self._dialling[connection] = socket.socket(family)
            open_files.require_room(self, stream.fileno())
            stream.setblocking(False)
            with suppress(BlockingIOError):
                stream.connect((address, self._port))
        except OSError as error:
            if connection in self._dialling:
                self._dialling.pop(connection).close()
            return self._dial(connection, others, failure or error.strerror)

        def finish(events: int) -> None:
            if self._dialling.pop(connection, None) is None:
                return  # it was dropped after the selector had reported it
            self.selector.unregister(stream)
            code = stream.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) or _self_connection(stream)
            if code:
                stream.close()
                return self._dial(connection, others, failure or os.strerror(code))
            self._queue(records.CONNECTED, connection)
            self._attach(connection, stream)

        self.selector.register(stream, selectors.EVENT_WRITE, finish)

    def _drop(self, connection: Connection, *, cleanly: bool = False) -> None:
        if (stream := self._dialling.pop(connection, None)) is not None:
            self.selector.unregister(stream)
            stream.close()
        super()._drop(connection, cleanly=cleanly)
        if not self.connections:
            open_files.release_room(self)


def _self_connection(stream: socket.socket) -> int:
    """TCP connects a socket to itself if nothing listens, and the kernel gave it that very port."""
    with suppress(OSError):
        if stream.getsockname() == stream.getpeername():
            return errno.ECONNREFUSED
    return 0
