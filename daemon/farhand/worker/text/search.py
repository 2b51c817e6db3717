"""Find where texts occur in a large one, a window at a time so that a cancel is noticed."""

from __future__ import annotations

import re
from itertools import groupby
from typing import Callable, Collection, Iterator

from .lines import common_prefix

_WINDOW_BYTES = 1 << 15
# Before Python 3.10, `find` may take (needle size x text size) steps, so it gets only this much.
_PROBE_BYTES = 128
_MANY_NEEDLES = 100  # below this, a pass for each needle costs less than one pattern for all


class Haystack:
    def __init__(self, text: bytes, check: Callable[[], None]) -> None:
        self.text = text
        self._check = check
        self._all_windows = range(0, len(text), _WINDOW_BYTES)
        self._windows_of: dict[bytes, list[int]] = {}

    def expect(self, needles: Collection[bytes]) -> None:
        """Note in one pass which windows may hold each needle, if there are many needles.

        Otherwise the time would grow with the number of edits times the size of the file.
        """
        if len(needles) < _MANY_NEEDLES:
            return
        prefixes = sorted({needle[:_PROBE_BYTES] for needle in needles})
        pattern = re.compile(b"(?=(%s))" % _any_of(prefixes))  # The lookahead lets matches overlap.
        windows: dict[bytes, list[int]] = {}
        for window in self._all_windows:
            self._check()
            piece = self.text[window : window + _WINDOW_BYTES + _PROBE_BYTES]
            for prefix in set(pattern.findall(piece)):
                windows.setdefault(prefix, []).append(window)
        for needle in needles:
            self._windows_of[needle] = windows.get(pattern.findall(needle[:_PROBE_BYTES])[0], [])

    def starts(self, needle: bytes, *, overlapping: bool = True, start: int = 0) -> Iterator[int]:
        """Where `needle`, which is not empty, occurs from `start` on, in order."""
        probe_at, probe = 0, needle[:_PROBE_BYTES]
        for window in self._windows_of.get(needle, self._all_windows):
            self._check()
            start = max(start, window)
            while True:
                end = window + _WINDOW_BYTES + probe_at + len(probe) - 1
                found = self.text.find(probe, start + probe_at, end) - probe_at
                if found < 0:
                    break
                if self.text.startswith(needle, found):
                    yield found
                    start = found + (1 if overlapping else len(needle))
                else:
                    self._check()
                    # The part that differed here is the likeliest to rule out other places.
                    same = common_prefix(self.text, found, needle, 0)
                    probe_at = max(0, same - _PROBE_BYTES // 2)
                    probe, start = needle[probe_at : probe_at + _PROBE_BYTES], found + 1


def _any_of(texts: list[bytes]) -> bytes:
    """A pattern for the shortest of the sorted `texts` that starts at a place."""
    # Shared bytes are written once, because `re` tries alternatives one after another.
    shared = texts[0][: common_prefix(texts[0], 0, texts[-1], 0)]
    if shared == texts[0]:
        return re.escape(shared)
    groups = groupby((text[len(shared) :] for text in texts), lambda rest: rest[0])
    return re.escape(shared) + b"(?:%s)" % b"|".join(_any_of(list(rest)) for _, rest in groups)
