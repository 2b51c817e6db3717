"""Find thousands of texts in one pass.

The needles' first bytes are arranged as a trie and written as one regular expression, so that the
scan runs in C. Each place that it stops at is then checked against the whole needles.
"""

from __future__ import annotations

import re
from array import array
from itertools import groupby

from .lines import common_prefix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Collection, Iterator, Sequence

_KEY_BYTES = 64  # of a needle in the trie; also bounds the pattern's nesting
_TAIL_BYTES = 16  # of a key beyond its last fork: more costs compile time and rules out little
_WINDOW_BYTES = 1 << 16
_FREQUENT_SPACING = 256  # bytes; a needle with denser hits is cheaper to scan for than to list


def index(
    text: bytes, needles: Collection[bytes], check: Callable[[], None]
) -> dict[bytes, Sequence[int]]:
    """Every start of each needle, overlaps included. Very frequent needles are left out."""
    starts = {needle: array("L") for needle in needles}
    sizes: dict[bytes, set[int]] = {}  # of the needles behind each of the pattern's matches
    pattern = re.compile(_trie(sorted(starts), 0, sizes, check))
    re.purge()  # The cache would keep megabytes alive.
    most = len(text) // _FREQUENT_SPACING
    for start, key in _matches(pattern, text, check):
        for size in sizes[key]:
            candidate = text[start : start + size]
            found = starts.get(candidate)
            if found is not None and len(candidate) == size and len(found) <= most:
                found.append(start)
    return {needle: found for needle, found in starts.items() if len(found) <= most}


def _trie(
    needles: list[bytes], depth: int, sizes: dict[bytes, set[int]], check: Callable[[], None]
) -> bytes:
    """A pattern for what follows the first `depth` bytes, which the sorted `needles` share."""
    check()
    first, last = needles[0], needles[-1]
    shared = len(first) if first is last else common_prefix(first, 0, last, 0)
    if shared == len(first) or shared >= _KEY_BYTES:
        key = first[: min(shared, _KEY_BYTES, depth + _TAIL_BYTES if first is last else shared)]
        sizes[key] = {len(needle) for needle in needles}
        return re.escape(key[depth:])
    forks = groupby(needles, lambda needle: needle[shared])
    branches = b"|".join([_trie(list(fork), shared, sizes, check) for _, fork in forks])
    return re.escape(first[depth:shared]) + b"(?:" + branches + b")"


def _matches(
    pattern: re.Pattern[bytes], text: bytes, check: Callable[[], None]
) -> Iterator[tuple[int, bytes]]:
    for window in range(0, len(text), _WINDOW_BYTES):
        check()
        stop = window + _WINDOW_BYTES
        match = pattern.search(text, window, stop + _KEY_BYTES)
        while match and match.start() < stop:
            yield match.start(), match.group()
            match = pattern.search(text, match.start() + 1, stop + _KEY_BYTES)
