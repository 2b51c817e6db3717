"""Cutting content into chunks, at places that an insertion further up does not move.

Two versions of a file are then mostly the same chunks, and a list of hashes tells which are new.

A rolling hash would take a step of Python for every byte. Here each cut is chosen by a few calls
into C, within a window that begins a fixed distance after the last cut. The window is split into
pieces, which in text are its lines, and the cut goes before the piece with the greatest checksum.
Two windows that overlap are likely to choose the same piece, and from there on the cuts agree.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from hashlib import sha256
from math import isqrt
from zlib import crc32

from farhand.protocol.errors import FarhandError

# A signature is one of these for each chunk: its size, and the start of its SHA-256.
ENTRY = struct.Struct(">I12s")
RANGE = struct.Struct(">QI")  # an offset and a size
MOST_CHUNKS = 1 << 16  # in the index of an old version, which so takes about 10 MB at most

_SMALLEST_UNIT_BYTES = 4 << 10
_LARGEST_UNIT_BYTES = 4 << 20
# In order of preference. NUL is last, since a run of it has no place that stands out.
_SEPARATORS = b"\n" + bytes(range(255, 10, -1)) + bytes(range(9, -1, -1))
_TRIED_PIECES, _MANY_PIECES = 8, 800
_MODULUS = 1_000_003


def unit_for(old_size: int) -> int:
    """A chunk is one to two units long. Small ones waste less on a change, but cost more hashes."""
    unit = max(_SMALLEST_UNIT_BYTES, isqrt(old_size), old_size // MOST_CHUNKS)
    return min(unit, _LARGEST_UNIT_BYTES)


def entry_of(chunk: bytes) -> bytes:
    return ENTRY.pack(len(chunk), sha256(chunk).digest())


def signature_of(chunks: Iterable[bytes]) -> bytes:
    return b"".join(map(entry_of, chunks))


def mismatch(path: str) -> FarhandError:
    message = f"what was put together for {path} does not match its source; nothing was written"
    return FarhandError("io_error", message, mismatch=True)


def is_mismatch(error: FarhandError) -> bool:
    return error.details.get("mismatch") is True


class Cutter:
    """The chunks are the same however the content is divided among the calls to `feed`."""

    def __init__(self, unit: int) -> None:
        self._unit = unit
        # A narrower window is quicker, but the cuts take longer to agree again after a change.
        self._window = max(unit // 2, _SMALLEST_UNIT_BYTES)
        self._rest = b""

    def feed(self, data: bytes) -> list[bytes]:
        """The chunks that `data` completes."""
        data, chunks, start = self._rest + data, [], 0
        while start + 2 * self._unit <= len(data):
            earliest = start + self._unit
            window = data[earliest : earliest + self._window]
            if window == window[:1] * len(window):
                # No place in a run of one byte stands out, so measure from where the run began.
                end = earliest + len(data[start:earliest].rstrip(window[:1]))
            else:
                end = earliest + _cut_in(window)
            chunks.append(data[start:end])
            start = end
        self._rest = data[start:]
        return chunks

    def finish(self) -> list[bytes]:
        """The last chunk, which alone may be shorter than a unit."""
        return [self._rest] if self._rest else []


def _cut_in(window: bytes) -> int:
    separator = b"\n"
    if separator not in window:
        absent = _SEPARATORS.translate(None, window)
        separator = _SEPARATORS.translate(None, absent)[:1]
    # The first and the last piece depend on where the window happens to lie.
    pieces = window.split(separator)[1:-1]
    if len(pieces) > _MANY_PIECES:
        pieces = list(dict.fromkeys(pieces))  # pieces so short are mostly repeats
    marks: list[bytes] = []
    while pieces and len(marks) < _TRIED_PIECES:
        # A CRC alone ranks numbered lines in a regular pattern, which keeps two sets of cuts apart.
        ranks = [crc % _MODULUS for crc in map(crc32, pieces)]
        best = pieces[ranks.index(max(ranks))]
        marks.append(separator + best + separator)
        # A piece that is repeated, such as a closing brace, does not name one place.
        at = window.find(marks[-1])
        if window.find(marks[-1], at + 1) < 0:
            return at
        pieces = [piece for piece in pieces if piece != best]
    return window.rfind(marks[0] if marks else separator)
