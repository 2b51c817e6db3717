"""Find the place in a file that most resembles a text which it does not contain.

Both are compared without white space or case. A few fragments of the text propose places, and the
place whose surroundings share the most with the text wins. The number of scans is fixed.
"""

from __future__ import annotations

from itertools import islice

from .search import Haystack
from .views import SqueezedView

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from .folding import Folded

_FRAGMENT_BYTES = (24, 10, 4)  # tried in turn
_FRAGMENTS = 8  # of each size
_PLACES_PER_FRAGMENT = 40
_COMPARED_BYTES = 200  # on each side of a fragment
_GRAM_BYTES = 3
_GOOD_SCORE = 0.75  # ends the search
_LEAST_SCORE = 0.35  # below which a place would only mislead


def closest(file: Folded, needle: Folded, check: Callable[[], None]) -> tuple[int, int] | None:
    """An offset in the file's source and one in the needle's source that correspond."""
    file_view, needle_view = SqueezedView(file.text, check), SqueezedView(needle.text, check)
    if not needle_view.text:
        return None
    pair = _best_pair(Haystack(file_view.text, check), needle_view.text)
    if pair is None:
        return None
    return _trace(file, file_view, pair[0]), _trace(needle, needle_view, pair[1])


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
            wanted = _grams(needle[at - before : at + after])
            for found in islice(haystack.starts(needle[at : at + size]), _PLACES_PER_FRAGMENT):
                there = _grams(haystack.text[max(0, found - before) : found + after])
                score = len(wanted & there) / len(wanted)
                if score > best_score:
                    best, best_score = (found, at), score
        if best_score >= _GOOD_SCORE:
            break
    return best


def _grams(text: bytes) -> set[bytes]:
    return {text[at : at + _GRAM_BYTES] for at in range(len(text) - _GRAM_BYTES + 1)}


def _trace(folded: Folded, view: SqueezedView, offset: int) -> int:
    """Back to the source, stepping to the start of a character that folded into several."""
    while True:
        in_folded = view.trace(offset, late=True)
        traced = None if in_folded is None else folded.trace(in_folded)
        if traced is not None or offset == 0:
            return traced or 0
        offset -= 1
