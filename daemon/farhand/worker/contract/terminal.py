"""What the daemon, a worker and a terminal's holder share.

A holder can outlive an upgrade of farhand, so its messages do not use the link's frames, and their
fields may be added to but not changed.
"""

from __future__ import annotations

import marshal
from typing import Any, Dict

Message = Dict[str, Any]

# Any escape sequence. A control sequence has the groups `parameters` and `final`.
ESCAPE_SEQUENCE = (
    r"\x1b(?:\[(?P<parameters>[0-?]*[ -/]*)(?P<final>[@-~])"
    r"|[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)?"
    r"|[ -/]*[0-~])"
)
_LENGTH_BYTES = 4
_MARSHAL_VERSION = 2


def pack(**message: object) -> bytes:
    body = marshal.dumps(message, _MARSHAL_VERSION)
    return len(body).to_bytes(_LENGTH_BYTES, "big") + body


class Unpacker:
    """It trusts its input, so the daemon must never give it what a host has sent."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        buffer, messages = self._buffer, []
        buffer += data
        while len(buffer) >= (end := _LENGTH_BYTES + int.from_bytes(buffer[:_LENGTH_BYTES], "big")):
            messages.append(marshal.loads(buffer[_LENGTH_BYTES:end]))
            del buffer[:end]
        return messages
