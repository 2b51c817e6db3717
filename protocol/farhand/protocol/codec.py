"""msgpack-rpc messages to bytes and back, with no I/O."""

from __future__ import annotations

import msgpack

from farhand.protocol.errors import FarhandError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REQUEST, REPLY, NOTIFICATION = 0, 1, 2
MAX_MESSAGE_BYTES = 96 << 20
_LENGTHS = {REQUEST: 4, REPLY: 4, NOTIFICATION: 3}
# A reply with no id is about the connection itself.
_SECOND_FIELDS = {REQUEST: (int,), REPLY: (int, type(None)), NOTIFICATION: (str,)}
_FEED_BYTES = 1 << 20


def encode(*message: object) -> bytes:
    return msgpack.packb(message, unicode_errors="surrogateescape")


class Decoder:
    """Splits a byte stream into messages. After it raises, the stream cannot be used again.

    `max_values` bounds the values in one message: a byte on the wire can become sixty in memory,
    so the size limit alone would not protect the reader.
    """

    def __init__(self, *, max_values: int = MAX_MESSAGE_BYTES) -> None:
        self._max_values = max_values
        self._values = 0
        self._fed = 0
        self._start = 0
        counted = max_values < MAX_MESSAGE_BYTES
        self._unpacker = msgpack.Unpacker(
            unicode_errors="surrogateescape",
            read_size=1 << 14,
            max_buffer_size=MAX_MESSAGE_BYTES + _FEED_BYTES,
            max_array_len=max_values,
            max_map_len=max_values,
            list_hook=self._count if counted else None,
            object_hook=self._count if counted else None,
        )

    def _count(self, container: Any) -> Any:
        self._values += len(container) + 1
        if self._values > self._max_values:
            raise FarhandError("too_large", f"a message holds over {self._max_values:,} values")
        return container

    @property
    def unfinished_bytes(self) -> int:
        return self._fed - self._start

    def feed(self, data: bytes) -> list[list[Any]]:
        """Return the messages that `data` completes."""
        messages = []
        for offset in range(0, len(data), _FEED_BYTES):
            piece = data[offset : offset + _FEED_BYTES]
            self._fed += len(piece)
            try:
                self._unpacker.feed(piece)
                for message in self._unpacker:
                    self._check_size(self._unpacker.tell())
                    self._start, self._values = self._unpacker.tell(), 0
                    messages.append(_checked(message))
            except (ValueError, TypeError, OverflowError, msgpack.UnpackException) as error:
                reason = str(error) or type(error).__name__
                raise FarhandError("invalid_request", f"not valid msgpack: {reason}") from error
            self._check_size(self._fed)
        return messages

    def _check_size(self, end: int) -> None:
        if (size := end - self._start) > MAX_MESSAGE_BYTES:
            raise FarhandError(
                "too_large",
                f"a message of at least {size:,} bytes is over the limit of "
                f"{MAX_MESSAGE_BYTES:,}; stream the content instead",
            )


def _checked(message: object) -> list[Any]:
    if (
        isinstance(message, list)
        and message
        and type(message[0]) is int
        and _LENGTHS.get(message[0]) == len(message)
        and type(message[1]) in _SECOND_FIELDS[message[0]]
    ):
        return message
    raise FarhandError(
        "invalid_request", "expected a request of the form [0, id, method, [params]]"
    )
