"""The records that carry a forward's connections inside one call, in both directions."""

from __future__ import annotations

import struct
from collections.abc import Iterator

OPEN = 1  # from the daemon: make a connection to the port
CONNECTED = 2  # from the worker: the port took it
REFUSED = 3  # from the worker: it could not be made, for the reason that follows
DATA = 4
GRANT = 5  # the other end may send this many more bytes
END = 6  # no more data comes in this direction
RESET = 7  # the connection has broken

MAX_PAYLOAD_BYTES = 256 << 10
_HEADER = struct.Struct(">BQI")  # the kind, the connection's number, and the payload's size


class TunnelError(Exception):
    """The other end broke the rules, so the tunnel cannot be used again."""


def header(kind: int, number: int, size: int) -> bytes:
    return _HEADER.pack(kind, number, size)


class RecordDecoder:
    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> Iterator[tuple[int, int, memoryview]]:
        """The kind, connection and payload of each record that `data` completes."""
        buffer = memoryview(self._rest + data)
        while len(buffer) >= _HEADER.size:
            kind, number, size = _HEADER.unpack_from(buffer)
            if not OPEN <= kind <= RESET or size > MAX_PAYLOAD_BYTES:
                raise TunnelError("a record is malformed")
            if (end := _HEADER.size + size) > len(buffer):
                break
            yield kind, number, buffer[_HEADER.size : end]
            buffer = buffer[end:]
        self._rest = bytes(buffer)
