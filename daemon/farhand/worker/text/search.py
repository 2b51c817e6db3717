"""Find where texts occur in a large one, in time that does not grow with their number."""

from __future__ import annotations

from .lines import common_prefix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Collection, Iterator, Sequence

# Before Python 3.10, `find` may take (needle size x text size) steps, so both are bounded.
_PROBE_BYTES = 128
_WINDOW_BYTES = 1 << 20

# Below these, one `find` for each needle costs less than compiling and running a pattern.
_INDEX_MIN_NEEDLES = 100
_INDEX_MIN_BYTES = 128 << 10


class Haystack:
    def __init__(self, text: bytes, check: Callable[[], None]) -> None:
        self.text = text
        self._check = check
        self._index: dict[bytes, Sequence[int]] = {}

    def expect(self, needles: Collection[bytes]) -> None:
        """Prepare for searches for all of these, if one pass for all of them is faster."""
        if len(needles) >= _INDEX_MIN_NEEDLES and len(self.text) >= _INDEX_MIN_BYTES:
            from .multisearch import index

            self._index.update(index(self.text, needles, self._check))

    def starts(self, needle: bytes, *, overlapping: bool = True, start: int = 0) -> Iterator[int]:
        """Where `needle`, which is not empty, occurs from `start` on, in order."""
        step = 1 if overlapping else len(needle)
        if needle in self._index:
            return _spaced(self._index[needle], start, step)
        if len(needle) > _PROBE_BYTES:
            return self._scan_for_long(needle, start, step)
        return self._scan(needle, start, step)

    def _scan(self, needle: bytes, start: int, step: int) -> Iterator[int]:
        find = self.text.find
        while start < len(self.text):
            self._check()
            stop = start + _WINDOW_BYTES
            end = stop + len(needle) - 1
            found = find(needle, start, end)
            while found >= 0:
                yield found
                start = found + step
                found = find(needle, start, end)
            start = max(start, stop)

    def _scan_for_long(self, needle: bytes, start: int, step: int) -> Iterator[int]:
        """Look for a part of the needle. After a false lead, that is the part which differed."""
        probe_at = 0
        while True:
            probe = needle[probe_at : probe_at + _PROBE_BYTES]
            found = next(self._scan(probe, start + probe_at, 1), -1) - probe_at
            if found < 0 or found + len(needle) > len(self.text):
                return
            if self.text.startswith(needle, found):
                yield found
                start = found + step
            else:
                probe_at = max(0, common_prefix(self.text, found, needle, 0) - _PROBE_BYTES // 2)
                start = found + 1


def _spaced(starts: Sequence[int], earliest: int, step: int) -> Iterator[int]:
    for start in starts:
        if start >= earliest:
            yield start
            earliest = start + step
