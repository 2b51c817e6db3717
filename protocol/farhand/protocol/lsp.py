"""The Language Server Protocol's framing, which both ends of an `lsp` call speak."""

import json
import re
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]

MAX_MESSAGE_BYTES = 64 << 20
_MAX_HEADER_BYTES = 1024
_HEADER_END = b"\r\n\r\n"
_HEADER_START = b"content-"  # the protocol has only Content-Length and Content-Type
_LENGTH = re.compile(rb"^content-length:[ \t]*([0-9]{1,18})[ \t]*\r?$", re.I | re.M)
_QUOTED_BYTES = 200

REQUEST_FAILED, CONTENT_MODIFIED = -32803, -32801
ERROR, WARNING, INFO = 1, 2, 3


class Malformed(Exception):
    """Its text completes the sentence "the server sent ..." or "the editor sent ..."."""


def _quoted(data: bytes | bytearray) -> str:
    return repr(data[:_QUOTED_BYTES].decode(errors="replace"))


class Decoder:
    """Cuts a stream into the bodies of its messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._length: int | None = None  # of the body whose header has been read

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._buffer += data
        while True:
            if self._length is None:
                self._length = self._take_header()
            if self._length is None or len(self._buffer) < self._length:
                return
            body = bytes(self._buffer[: self._length])
            del self._buffer[: self._length]
            self._length = None
            yield body

    def _take_header(self) -> int | None:
        start = self._buffer[:_MAX_HEADER_BYTES]
        header, ended, _ = start.partition(_HEADER_END)
        # Checking the first bytes shows a usage text or a prompt at once, instead of after a wait.
        plausible = _HEADER_START.startswith(start[: len(_HEADER_START)].lower())
        if plausible and not ended and len(start) < _MAX_HEADER_BYTES:
            return None
        lengths = _LENGTH.findall(header)
        if not (plausible and ended and len(lengths) == 1):
            raise Malformed(f"text that is no LSP message: {_quoted(start)}")
        if (length := int(lengths[0])) > MAX_MESSAGE_BYTES:
            raise Malformed(f"a message of {length:,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
        del self._buffer[: len(header) + len(_HEADER_END)]
        return length


def parse(body: bytes) -> Message:
    """Bytes that are not UTF-8, which Neovim sends for such a file, are kept as they are."""
    try:
        message = json.loads(body.decode(errors="surrogateescape"))
    except (ValueError, RecursionError):
        message = None
    if not (
        isinstance(message, dict)
        and isinstance(message.get("method", ""), str)
        and isinstance(message.get("id"), (str, int, type(None)))
    ):
        raise Malformed(f"a message that is not JSON-RPC: {_quoted(body)}")
    return message


def frame(body: bytes) -> bytes:
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def encode(message: Message) -> bytes:
    text = json.dumps({"jsonrpc": "2.0"} | message, ensure_ascii=False, separators=(",", ":"))
    try:
        return frame(text.encode(errors="surrogateescape"))
    except UnicodeEncodeError:  # half of a surrogate pair, which only a JSON escape can spell
        return frame(text.encode(errors="backslashreplace"))


def failure(request_id: object, text: str, code: int = REQUEST_FAILED) -> Message:
    return {"id": request_id, "error": {"code": code, "message": f"farhand: {text}"}}


def notice(text: str, level: int) -> Message:
    return {
        "method": "window/showMessage",
        "params": {"type": level, "message": f"farhand: {text}"},
    }


def member(value: object, *names: str) -> Any:
    """What is found by following `names` into nested objects, or None."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value
