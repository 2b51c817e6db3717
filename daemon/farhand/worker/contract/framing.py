"""Frames between the daemon and a worker: a header, JSON, then any bytes values raw.

The daemon decodes these from hosts that it does not trust, so every size is checked before
anything is buffered.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from typing import Any, Dict

MAX_JSON_BYTES = 8 << 20
MAX_RAW_BYTES = 100 << 20
_HEADER = struct.Struct(">III")  # the call's id, and the sizes of the JSON and the raw bytes
_RAW = "\0"  # the only key of a map that stands for raw bytes
_RAW_JSON = json.dumps(_RAW)
_LONG_STRING = 64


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


class Decoder:
    def __init__(self, *, by_attribute: bool = False) -> None:
        self._by_attribute = by_attribute
        self._pieces: list[bytes] = []
        self._missing = _HEADER.size  # bytes to wait for before there is anything to do

    def feed(self, data: bytes) -> list[tuple[int, dict[str, Any], int]]:
        """The frames that `data` completes: for each, a call's id, its fields and its size."""
        self._pieces.append(data)
        self._missing -= len(data)
        if self._missing > 0:
            return []
        buffer = b"".join(self._pieces)
        frames = []
        start = 0
        while True:
            end = start + _HEADER.size
            if end <= len(buffer):
                call_id, json_size, raw_size = _HEADER.unpack_from(buffer, start)
                _check_sizes(json_size, raw_size)
                end += json_size + raw_size
            if end > len(buffer):
                break
            fields = _fields(buffer, start + _HEADER.size, end - raw_size, end, self._by_attribute)
            frames.append((call_id, fields, end - start))
            start = end
        self._pieces = [buffer[start:]] if start < len(buffer) else []
        self._missing = end - len(buffer)
        return frames


def _fields(
    buffer: bytes, start: int, raw_start: int, end: int, by_attribute: bool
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
        piece = buffer[raw_start + first : raw_start + last]
        return piece.decode(errors="surrogatepass") if is_text else piece

    try:
        text = buffer[start:raw_start].decode()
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
