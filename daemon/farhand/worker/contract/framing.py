"""Frames between the daemon and a worker: a header, JSON, then any bytes values raw.

A frame may also travel in pieces, between which those of other calls can pass. A piece has the same
header, with flags in place of the JSON's size, and the far end sends a receipt for it.

The daemon decodes these from hosts that it does not trust, so every size is checked before
anything is buffered.
"""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Mapping
from typing import Any, Dict

MAX_JSON_BYTES = 8 << 20
MAX_RAW_BYTES = 100 << 20
_HEADER = struct.Struct(">III")  # the call's id, and the sizes of the JSON and the raw bytes
_RAW = "\0"  # the only key of a map that stands for raw bytes
_RAW_JSON = json.dumps(_RAW)
_LONG_STRING = 64

MAX_INFLATED_BYTES = 256 << 10  # of one piece
MAX_OVERTAKING_BYTES = 16 << 20  # of the frames that are begun while an older one is unfinished
_MAX_RATIO = 64
_MAX_UNFINISHED_BYTES = _HEADER.size + MAX_JSON_BYTES + MAX_RAW_BYTES + MAX_OVERTAKING_BYTES
_MAX_UNFINISHED_FRAMES = 10_000
_HISTORY_BYTES = 32 << 10  # as far back as deflate can refer
_PIECE, _LAST, _DEFLATED = 1 << 31, 1, 2
_WITHDRAWAL, _RECEIPT = _PIECE | 4, _PIECE | 8  # a receipt has a count of pieces in place of an id


class FrameError(Exception):
    """The stream does not hold frames, and cannot be used again."""


class _Attributes(Dict[str, Any]):
    """A map that can be read by attribute too, like the `Struct` that it was sent as."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


_parse_attributes = json.JSONDecoder(object_hook=_Attributes).decode


class _Text(bytes):
    """A string that travels raw."""


def encode(call_id: int, fields: Mapping[str, object]) -> bytes:
    raw: list[bytes] = []
    size = 0

    def set_aside(value: bytes) -> dict[str, list[int]]:
        nonlocal size
        raw.append(value)
        size += len(value)
        return {_RAW: [size - len(value), size, isinstance(value, _Text)]}

    dump = json.JSONEncoder(check_circular=False, separators=(",", ":"), default=set_aside).encode
    text = dump(fields)
    if len(text) > MAX_JSON_BYTES:
        raw.clear()
        size = 0
        text = dump(_long_strings_as_bytes(fields))
    _check_sizes(len(text), size)
    return b"".join((_HEADER.pack(call_id, len(text), size), text.encode(), *raw))


def _long_strings_as_bytes(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _long_strings_as_bytes(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_long_strings_as_bytes(item) for item in value]
    if isinstance(value, str) and len(value) > _LONG_STRING:
        return _Text(value.encode(errors="surrogatepass"))
    return value


def _check_sizes(json_size: int, raw_size: int) -> None:
    for size, limit in ((json_size, MAX_JSON_BYTES), (raw_size, MAX_RAW_BYTES)):
        if size > limit:
            raise FrameError(f"a message of {size:,} bytes is over the limit of {limit:,}")


def encode_piece(call_id: int, frame: bytes, start: int, end: int, level: int) -> bytes:
    """A piece is compressed against its own frame alone, so its size tells nothing of another's."""
    data: bytes | memoryview = memoryview(frame)[start:end]
    flags = _PIECE | (_LAST if end == len(frame) else 0)
    if level:
        history = frame[max(start - _HISTORY_BYTES, 0) : start]
        deflater = zlib.compressobj(level, wbits=-zlib.MAX_WBITS, zdict=history)
        deflated = (deflater.compress(data) + deflater.flush()).ljust(len(data) // _MAX_RATIO + 1)
        if len(deflated) < len(data):
            data, flags = deflated, flags | _DEFLATED
    return b"".join((_HEADER.pack(call_id, flags, len(data)), data))


def encode_withdrawal(call_id: int) -> bytes:
    return _HEADER.pack(call_id, _WITHDRAWAL, 0)


def _inflate(data: memoryview, history: bytes) -> bytes:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS, zdict=history)
    try:
        inflated = inflater.decompress(data, min(len(data) * _MAX_RATIO, MAX_INFLATED_BYTES) + 1)
    except zlib.error as error:
        raise FrameError("a compressed piece is malformed") from error
    if not inflater.eof:
        raise FrameError("a compressed piece is cut short, or inflates past its limit")
    return inflated


class Decoder:
    def __init__(self, *, by_attribute: bool = False) -> None:
        self._by_attribute = by_attribute
        self._arrivals: list[bytes] = []
        self._missing = _HEADER.size  # bytes to wait for before there is anything to do
        self._unfinished: dict[int, bytearray] = {}
        self._unfinished_bytes = 0
        self.pieces_received = 0  # since the last receipt
        self._pieces_acknowledged = 0

    def take_receipt(self) -> bytes:
        """What to send for the pieces that have come since the last receipt, if any have."""
        count, self.pieces_received = self.pieces_received, 0
        return _HEADER.pack(count, _RECEIPT, 0) if count else b""

    def take_acknowledged(self) -> int:
        """How many more of this end's pieces the far end has received."""
        count, self._pieces_acknowledged = self._pieces_acknowledged, 0
        return count

    def feed(self, data: bytes) -> list[tuple[int, dict[str, Any], int]]:
        """The frames that `data` completes: for each, a call's id, its fields and its size."""
        self._arrivals.append(data)
        self._missing -= len(data)
        if self._missing > 0:
            return []
        buffer = memoryview(b"".join(self._arrivals))
        frames = []
        start = 0
        while True:
            end = start + _HEADER.size
            if end <= len(buffer):
                call_id, json_size, raw_size = _HEADER.unpack_from(buffer, start)
                flags, json_size = (json_size, 0) if json_size & _PIECE else (0, json_size)
                _check_sizes(json_size, raw_size)
                end += json_size + raw_size
            if end > len(buffer):
                break
            if not flags:
                frames.append(self._whole(call_id, buffer[start:end]))
            elif frame := self._add_piece(call_id, flags, buffer[end - raw_size : end]):
                frames.append(self._whole(call_id, frame))
            start = end
        self._arrivals = [bytes(buffer[start:])] if start < len(buffer) else []
        self._missing = end - len(buffer)
        return frames

    def _add_piece(self, call_id: int, flags: int, data: memoryview) -> memoryview | None:
        """The frame, if this completes it."""
        if flags == _RECEIPT:
            self._pieces_acknowledged += call_id
            return None
        frame = self._unfinished.pop(call_id, bytearray())
        self._unfinished_bytes -= len(frame)
        if flags == _WITHDRAWAL:
            return None
        if flags & ~(_PIECE | _LAST | _DEFLATED) or not data:
            raise FrameError("a piece is malformed")
        self.pieces_received += 1
        if flags == _PIECE | _LAST and not frame:
            return data
        frame += _inflate(data, bytes(frame[-_HISTORY_BYTES:])) if flags & _DEFLATED else data
        if flags & _LAST:
            return memoryview(frame)
        self._unfinished[call_id] = frame
        self._unfinished_bytes += len(frame)
        if (
            self._unfinished_bytes > _MAX_UNFINISHED_BYTES
            or len(self._unfinished) > _MAX_UNFINISHED_FRAMES
        ):
            raise FrameError("it left too much unfinished")
        return None

    def _whole(self, call_id: int, frame: memoryview) -> tuple[int, dict[str, Any], int]:
        if len(frame) >= _HEADER.size:
            own_id, json_size, raw_size = _HEADER.unpack_from(frame)
            _check_sizes(json_size, raw_size)
            raw_start = _HEADER.size + json_size
            if (own_id, raw_start + raw_size) == (call_id, len(frame)):
                fields = _fields(frame, _HEADER.size, raw_start, len(frame), self._by_attribute)
                return call_id, fields, len(frame)
        raise FrameError("its pieces do not make a frame")


def _fields(
    buffer: memoryview, start: int, raw_start: int, end: int, by_attribute: bool
) -> dict[str, Any]:
    position = 0

    def restore(value: dict[str, Any]) -> object:
        nonlocal position
        if _RAW not in value:
            return _Attributes(value) if by_attribute else value
        first, last, is_text = value[_RAW]
        # Pieces may not overlap, or a small frame could name the same megabytes a million times.
        if not position <= first <= last <= end - raw_start:
            raise ValueError("raw bytes out of range")
        position = last
        piece = bytes(buffer[raw_start + first : raw_start + last])
        return piece.decode(errors="surrogatepass") if is_text else piece

    try:
        text = str(buffer[start:raw_start], "utf-8")
        if _RAW_JSON in text:
            fields = json.loads(text, object_hook=restore)
        else:
            fields = _parse_attributes(text) if by_attribute else json.loads(text)
    except (ValueError, TypeError, RecursionError) as error:
        raise FrameError("a frame is malformed") from error
    if not isinstance(fields, dict):
        raise FrameError("a frame is not a map")
    return fields


def keep_buffers_on_the_heap() -> None:
    """Spare a copy the page faults that come of glibc mapping each large frame anew.

    glibc stops mapping buffers of any size up to that of the largest one that it has seen freed.
    """
    bytes(4 << 20)
