"""One end of a tunnel: many TCP connections, moved by one thread over one stream of records.

The daemon and the worker run this same code. Nothing here blocks but `ready`.

An end may send a connection's data only as far as the other has granted, and that one grants as its
socket takes the data. So records can always be taken off the link at once, and a reader that stalls
holds up nothing but its own writer.
"""

from __future__ import annotations

import os
import selectors
import socket
import struct
from collections.abc import Callable
from contextlib import suppress

from . import tunnel_records as records
from .tunnel_records import TunnelError

BASE_WINDOW_BYTES = 64 << 10  # what each connection may send before its first grant
SHARED_WINDOW_BYTES = 32 << 20  # what all of a tunnel's connections may be granted beyond that
_MAX_SHARE_BYTES = 4 << 20
LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))


def network_id() -> str:
    """Tells apart the loopbacks of one machine, such as a container's and its host's."""
    try:
        return os.readlink("/proc/self/ns/net")
    except OSError:
        return ""


def reset(stream: socket.socket) -> None:
    """Close so that the peer gets an error, and cannot take what it has read for the whole."""
    with suppress(OSError):
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    stream.close()


class Connection:
    def __init__(self, number: int) -> None:
        self.number = number
        self.socket: socket.socket | None = None  # None while it is being made, and once closed
        self.events = 0  # those that the selector is watching for
        # From the socket to the tunnel.
        self.credit = BASE_WINDOW_BYTES
        self.sent_end = False
        # From the tunnel to the socket.
        self.window = BASE_WINDOW_BYTES
        self.unwritten = bytearray()
        self.written = 0  # since the last grant
        self.ending: int | None = None  # END or RESET, to pass on after what is unwritten
        self.write_failed = False


class TunnelEnd:
    """`send` takes records for the other end. Each key in `selector` has its handler as data."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.selector = selectors.DefaultSelector()
        self.connections: dict[int, Connection] = {}
        self._send = send
        self._decoder = records.RecordDecoder()
        self._outgoing: list[bytes] = []
        self._unshared = SHARED_WINDOW_BYTES

    def ready(self, seconds: float) -> list[tuple[selectors.SelectorKey, int]]:
        """What there is to `handle`. Each is a step of its own, so the caller can pace them."""
        return self.selector.select(seconds)

    def handle(self, key: selectors.SelectorKey, events: int) -> None:
        key.data(events)
        self._flush()

    def receive(self, data: bytes) -> None:
        """Take records from the other end. Raises TunnelError."""
        for kind, number, payload in self._decoder.feed(data):
            if kind in (records.OPEN, records.CONNECTED, records.REFUSED):
                self._receive_opening(kind, number, payload)
            elif (connection := self.connections.get(number)) is not None:  # it may have broken
                self._receive_for(connection, kind, payload)
        self._flush()

    def close(self) -> None:
        for connection in list(self.connections.values()):
            self._drop(connection)
        self.selector.close()

    def _receive_opening(self, kind: int, number: int, payload: memoryview) -> None:
        """The two ends differ only in how a connection begins."""
        raise NotImplementedError

    def _attach(self, connection: Connection, stream: socket.socket) -> None:
        stream.setblocking(False)
        with suppress(OSError):  # macOS refuses this once the peer has reset the connection
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.socket = stream
        # Connections that may stay idle get only half of the shared window between them.
        self._grant(connection, spare=self._unshared - SHARED_WINDOW_BYTES // 2)
        self._serve(connection, selectors.EVENT_READ | selectors.EVENT_WRITE)

    def _receive_for(self, connection: Connection, kind: int, payload: memoryview) -> None:
        if kind == records.GRANT:
            connection.credit += int.from_bytes(payload[:4], "big")
        elif kind != records.DATA:
            connection.ending = kind
        elif connection.ending is not None:
            raise TunnelError("it sent data after the end")
        elif connection.written + len(connection.unwritten) + len(payload) > connection.window:
            raise TunnelError("it sent more than it was granted")
        else:
            connection.unwritten += payload
        self._serve(connection, 0 if kind == records.GRANT else selectors.EVENT_WRITE)

    def _serve(self, connection: Connection, events: int) -> None:
        if (stream := connection.socket) is None:
            return
        if events & selectors.EVENT_WRITE:
            self._write(connection, stream)
        if events & selectors.EVENT_READ and self._wants_to_read(connection):
            self._read(connection, stream)
        if connection.socket is None:
            return
        ended = None if connection.unwritten else connection.ending
        if ended == records.RESET or (ended == records.END and connection.sent_end):
            self._drop(connection, cleanly=ended == records.END)
        else:
            self._watch(connection, stream)

    def _write(self, connection: Connection, stream: socket.socket) -> None:
        size = len(connection.unwritten)
        try:
            if size and not connection.write_failed:
                size = stream.send(connection.unwritten)
        except BlockingIOError:
            return
        except OSError:
            # The peer may have answered before it hung up, so reading goes on to the end.
            connection.write_failed = True
            if connection.sent_end:
                return self._break(connection)
        del connection.unwritten[:size]
        connection.written += size
        if connection.ending is None and connection.written >= connection.window // 4:
            self._grant(connection, spare=self._unshared + connection.window - BASE_WINDOW_BYTES)
        elif connection.ending == records.END and not connection.unwritten:
            with suppress(OSError):
                stream.shutdown(socket.SHUT_WR)

    def _grant(self, connection: Connection, *, spare: int) -> None:
        """Resize the window to a share of `spare` bytes. What was granted cannot be taken back."""
        outstanding = connection.window - connection.written
        share = min(max(spare, 0) // 4, _MAX_SHARE_BYTES)
        window = max(BASE_WINDOW_BYTES + share, outstanding)
        self._unshared -= window - connection.window
        connection.window, connection.written = window, 0
        if window > outstanding:
            self._queue(records.GRANT, connection, (window - outstanding).to_bytes(4, "big"))

    @staticmethod
    def _wants_to_read(connection: Connection) -> bool:
        # After a reset, what is read is dropped, or a peer that is stuck writing would never read.
        may_read = connection.credit > 0 or connection.ending == records.RESET
        return may_read and not connection.sent_end and connection.socket is not None

    def _read(self, connection: Connection, stream: socket.socket) -> None:
        dropping, most = connection.ending == records.RESET, records.MAX_PAYLOAD_BYTES
        try:
            data = stream.recv(most if dropping else min(most, connection.credit))
        except BlockingIOError:
            return
        except OSError:
            return self._break(connection)
        if not data and connection.write_failed:
            self._break(connection)
        elif not data:
            connection.sent_end = True
            self._queue(records.END, connection)
        elif not dropping:
            connection.credit -= len(data)
            self._queue(records.DATA, connection, data)

    def _watch(self, connection: Connection, stream: socket.socket) -> None:
        events = selectors.EVENT_READ if self._wants_to_read(connection) else 0
        events |= selectors.EVENT_WRITE if connection.unwritten else 0
        if events != connection.events:
            if connection.events:
                self.selector.unregister(stream)
            if events:
                self.selector.register(stream, events, lambda now: self._serve(connection, now))
            connection.events = events

    def _break(self, connection: Connection) -> None:
        self._queue(records.RESET, connection)
        self._drop(connection)

    def _drop(self, connection: Connection, *, cleanly: bool = False) -> None:
        del self.connections[connection.number]
        self._unshared += connection.window - BASE_WINDOW_BYTES
        stream, connection.socket = connection.socket, None
        if stream is not None:
            if connection.events:
                self.selector.unregister(stream)
            if cleanly:
                stream.close()
            else:
                reset(stream)

    def _queue(self, kind: int, connection: Connection, payload: bytes = b"") -> None:
        self._outgoing += records.header(kind, connection.number, len(payload)), payload

    def _flush(self) -> None:
        if self._outgoing:
            data, self._outgoing = b"".join(self._outgoing), []
            self._send(data)
