"""Find the place in a file that most resembles a text which it does not contain.

Both are compared without white space or case. A few fragments of the text propose places, and the
place whose surroundings share the most with the text wins. The number of scans is fixed.
"""

from __future__ import annotations

import re
from itertools import islice
from typing import Callable

from .conversion import Converted
from .folding import Folded
from .lines import without_space
from .search import Haystack

_FRAGMENT_BYTES = (24, 10, 4)  # tried in turn
_FRAGMENTS = 8  # of each size
_PLACES_PER_FRAGMENT = 40
_COMPARED_BYTES = 200  # on each side of a fragment
# A place's score is the share of the needle's three-byte sequences that occur around it.
_GOOD_SCORE = 0.75  # ends the search
_LEAST_SCORE = 0.35  # showing a worse place would mislead


class _Squeezed(Converted):
    """All white space goes, and ASCII letters become lower case."""

    _changed = re.compile(rb"\s+")

    def _convert(self, chunk: bytes) -> bytes:
        return without_space(chunk).lower()


def most_similar_place(
    file: Folded, needle: Folded, check: Callable[[], None]
) -> tuple[int, int] | None:
    """An offset in the file's source and one in the needle's source that correspond."""
    in_file, in_needle = _Squeezed(file.text, check), _Squeezed(needle.text, check)
    pair = _best_pair(Haystack(in_file.text, check), in_needle.text) if in_needle.text else None
    if pair is None:
        return None
    return file.trace(in_file.trace(pair[0])), needle.trace(in_needle.trace(pair[1]))


def _best_pair(haystack: Haystack, needle: bytes) -> tuple[int, int] | None:
    whole = next(haystack.starts(needle), None)
    if whole is not None:
        return whole, 0
    best, best_score = None, _LEAST_SCORE
    for size in _FRAGMENT_BYTES:
        last = len(needle) - size
        if last <= 0:
            continue
        for at in sorted({last * step // (_FRAGMENTS - 1) for step in range(_FRAGMENTS)}):
            before, after = min(at, _COMPARED_BYTES), min(len(needle) - at, _COMPARED_BYTES)
            wanted = _trigrams(needle[at - before : at + after])
            for found in islice(haystack.starts(needle[at : at + size]), _PLACES_PER_FRAGMENT):
                there = _trigrams(haystack.text[max(0, found - before) : found + after])
                score = len(wanted & there) / len(wanted)
                if score > best_score:
                    best, best_score = (found, at), score
        if best_score >= _GOOD_SCORE:
            break
    return best


def _trigrams(text: bytes) -> set[bytes]:
    return {text[at : at + 3] for at in range(len(text) - 2)}
