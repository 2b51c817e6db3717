"""Apply a diff's hunks, or its binary patch, to a file's bytes. A hunk may move, but never fuzz."""

from __future__ import annotations

import zlib
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import accumulate, islice

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.diff_parser import Binary, FileDiff, Hunk
from farhand.worker.contract.diff_syntax import blob_id
from farhand.worker.contract.limits import MAX_WHOLE_FILE_BYTES

from .endings import to_lf
from .line_differences import plural
from .lines import common_prefix, starts_line

_SHOWN_BYTES = 120  # of a line
_RARE_COUNT = 20  # A line that a file has more often says little about where a hunk belongs.


def apply_diff(
    old: bytes, diff: FileDiff, label: str, check: Callable[[], None]
) -> tuple[bytes, list[str]]:
    """The new content, and a note for each hunk that had moved. Raises FarhandError."""
    if diff.binary is not None:
        return _apply_binary(old, diff, diff.binary, label), []
    text, hunks = _Text(old, check), diff.hunks
    if diff.is_crlf and b"\r\n" not in old:
        hunks = [hunk._replace(old=_lf(hunk.old), new=_lf(hunk.new)) for hunk in hunks]
    stated = [text.stated_place(hunk) for hunk in hunks]
    # Line numbers settle a doubt only in the very file that the diff was made of.
    if None not in stated and _has_id(old, diff.old_id):
        places = [place for place in stated if place is not None]
    else:
        places = _only_places(text, hunks, label)
    pieces, reached, previous = [], 0, 0
    for place, index in sorted((place, index) for index, place in enumerate(places)):
        if place < reached:
            raise FarhandError(
                "invalid_request", f"hunks {previous + 1} and {index + 1} of {label} overlap"
            )
        pieces += [old[reached:place], hunks[index].new]
        reached, previous = place + len(hunks[index].old), index
    notes = [
        f"{label}: hunk {index + 1} was at line {text.number_at(place)}, not {hunk.line}"
        for index, (hunk, place) in enumerate(zip(hunks, places))
        if place != stated[index]
    ]
    return b"".join([*pieces, old[reached:]]), notes


def _lf(lines: bytes) -> bytes:
    return lines.replace(b"\r\n", b"\n")


def _has_id(content: bytes, start_of_id: str) -> bool:
    if not start_of_id.strip("0"):  # There is no id, or it is that of a missing file.
        return not content
    return any(blob_id(content, kind).startswith(start_of_id) for kind in ("sha1", "sha256"))


def _only_places(text: _Text, hunks: list[Hunk], label: str) -> list[int]:
    places: list[int] = []
    for number, hunk in enumerate(hunks, 1):
        found = list(islice(text.places(hunk), 2))
        name = f"hunk {number} of {label}, for line {hunk.line},"
        if not found:
            raise FarhandError("no_match", f"{name} does not fit: {text.why_not(hunk)}")
        if len(found) > 1:
            first, second = map(text.number_at, found)
            raise FarhandError(
                "ambiguous_match",
                f"{name} could fit at line {first} or {second}; give it more lines of context",
            )
        if (applied := text.applied_nearer(hunk, found[0])) is not None:
            raise FarhandError(
                "ambiguous_match",
                f"{name} fits at line {text.number_at(found[0])}, but its new lines are at line "
                f"{text.number_at(applied)} already. If it was not applied before, give it more "
                "lines of context",
            )
        places += found
    return places


class _Text:
    def __init__(self, content: bytes, check: Callable[[], None]) -> None:
        self._content = content
        self._check = check
        self._starts = array("q", accumulate(map(len, BytesIO(content)), initial=0))
        self._index: dict[bytes, list[int]] = {}

    def number_at(self, offset: int) -> int:
        return bisect_left(self._starts, offset) + 1

    def stated_place(self, hunk: Hunk) -> int | None:
        index = max(hunk.line - bool(hunk.old), 0)
        fits = index < len(self._starts) and self._fits(hunk, self._starts[index])
        return self._starts[index] if fits else None

    def _fits(self, hunk: Hunk, at: int) -> bool:
        """As for git, a hunk for line 1 is at the top, and one without later context at the end."""
        content = self._content
        return (
            content.startswith(hunk.old, at)
            and starts_line(content, at)
            and (at == 0 or hunk.line > bool(hunk.old))
            and (hunk.context_after or at + len(hunk.old) == len(content))
        )

    def places(self, hunk: Hunk) -> Iterator[int]:
        stated = self.stated_place(hunk)
        if stated is not None and not (hunk.old and hunk.context_after):
            yield stated  # Both its line number and the end of the file vouch for it.
        elif hunk.old and hunk.context_after:
            yield from (at for at in self._occurrences(hunk.old) if self._fits(hunk, at))
        elif hunk.old and self._fits(hunk, max(len(self._content) - len(hunk.old), 0)):
            # It may lack context only because its writer gave none, so every occurrence counts.
            yield from self._occurrences(hunk.old)

    def applied_nearer(self, hunk: Hunk, place: int) -> int | None:
        """Where its new lines are, if nearer to its stated line: `place` may be a mere twin."""
        distance = abs(self.number_at(place) - hunk.line)
        for at in self._occurrences(hunk.new) if distance and hunk.old and hunk.new else ():
            is_apart = at + len(hunk.new) <= place or place + len(hunk.old) <= at
            if is_apart and abs(self.number_at(at) - hunk.line) < distance:
                return at
        return None

    def _occurrences(self, lines: bytes) -> Iterator[int]:
        """Where these lines are. The text is searched for the rarest of them, by an index."""
        wanted = BytesIO(lines).readlines()
        rarest = min(range(len(wanted)), key=lambda at: len(self._numbers_of(wanted[at])))
        for number in self._numbers_of(wanted[rarest]):
            self._check()
            if number >= rarest and self._content.startswith(lines, self._starts[number - rarest]):
                yield self._starts[number - rarest]

    def _numbers_of(self, line: bytes) -> list[int]:
        if not self._index:
            for number, each in enumerate(BytesIO(self._content)):
                self._index.setdefault(each, []).append(number)
        return self._index.get(line, [])

    def why_not(self, hunk: Hunk) -> str:
        content = self._content
        if not hunk.old:
            return "it has no lines of context, so it can only go at the end of the file"
        if (found := next(self._occurrences(hunk.old), None)) is not None:
            end = "start" if hunk.line <= 1 and found else "end"
            why = "it is for the first line" if end == "start" else "it has no context after it"
            line = self.number_at(found)
            return f"{why}, so it must be at the file's {end}, but its lines are at {line}"
        if to_lf(b"\n" + hunk.old) in to_lf(b"\n" + content):
            ending = "CRLF" if b"\r\n" in content else "LF"
            return f"its line endings differ from the file's, which are {ending}"
        if hunk.new and next(self._occurrences(hunk.new), None) is not None:
            return "its new lines are there already. Was it applied before?"
        return self._first_difference(hunk)

    def _first_difference(self, hunk: Hunk) -> str:
        """The hunk is lined up with the file where most of its rarer lines are."""
        wanted, count = BytesIO(hunk.old).readlines(), len(self._starts) - 1
        votes = Counter(
            number - at
            for at, line in enumerate(wanted)
            if len(self._numbers_of(line)) <= _RARE_COUNT
            for number in self._numbers_of(line)
            if number >= at
        )
        stated = max(hunk.line - 1, 0)
        first = max(votes, key=lambda at: (votes[at], -abs(at - stated)), default=stated)
        for number, line in enumerate(wanted, first):
            if number >= count:
                break
            there = self._content[self._starts[number] : self._starts[number + 1]]
            if there != line:
                same = max(common_prefix(there, 0, line, 0) - _SHOWN_BYTES // 2, 0)
                shown = [_shown(each, same) for each in (there, line)]
                return f"line {number + 1} is {shown[0]}, where the diff has {shown[1]}"
        return f"the file has only {plural(count, 'line')}"


def _shown(line: bytes, start: int) -> str:
    part = line[start : start + _SHOWN_BYTES].decode("utf-8", "replace")
    return "…" * bool(start) + repr(part) + "…" * (len(line) > start + _SHOWN_BYTES)


def _apply_binary(old: bytes, diff: FileDiff, binary: Binary, label: str) -> bytes:
    if len(diff.old_id) < 40:
        raise FarhandError("invalid_request", f"the binary patch of {label} lacks a full `index`")
    if not _has_id(old, diff.old_id):
        raise FarhandError("no_match", f"{label} is not the file that its binary patch was made of")
    try:
        _require_size(binary.size, label)
        new = zlib.decompressobj().decompress(binary.deflated, binary.size + 1)
        if len(new) == binary.size:
            new = _apply_delta(old, BytesIO(new), label) if binary.is_delta else new
            if _has_id(new, diff.new_id):
                return new
    except (zlib.error, IndexError):
        pass
    raise FarhandError("invalid_request", f"the binary patch of {label} is damaged")


def _require_size(size: int, label: str) -> None:
    if size > MAX_WHOLE_FILE_BYTES:
        limit = f"over the limit of {MAX_WHOLE_FILE_BYTES:,} for a patch"
        raise FarhandError("too_large", f"{label} would be {size:,} bytes, {limit}")


def _apply_delta(old: bytes, delta: BytesIO, label: str) -> bytes:
    """git's format: the two sizes, then orders to copy a range of `old` or to insert bytes."""
    for _ in range(2):  # The ids vouch for both sizes.
        while delta.read(1)[0] & 0x80:
            pass
    new = bytearray()
    while order := delta.read(1):
        if order[0] & 0x80:
            # Each of its other bits says that one byte of the offset or the size follows.
            fields = bytes(delta.read(1)[0] if order[0] >> bit & 1 else 0 for bit in range(7))
            offset, size = (int.from_bytes(part, "little") for part in (fields[:4], fields[4:]))
            new += old[offset : offset + (size or 0x10000)]
        else:
            new += delta.read(order[0])
        _require_size(len(new), label)
    return bytes(new)
