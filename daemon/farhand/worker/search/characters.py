"""What Unicode says about characters, in the terms that ripgrep uses."""

from __future__ import annotations

import unicodedata
from functools import lru_cache

from .ranges import Ranges, merged, pairs

SPACES = pairs("\t\r  \x85\x85\xa0\xa0\u1680\u1680\u2000\u200a\u2028\u2029\u202f\u202f")
SPACES += pairs("\u205f\u205f\u3000\u3000")
_WORD_CATEGORIES = frozenset(("Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Me", "Nd", "Nl", "Pc"))
# The joiners, and letters in circles and squares.
_OTHER_WORD_RANGES = [(0x200C, 0x200D), (0x24B6, 0x24E9), (0x1F130, 0x1F149)]
_OTHER_WORD_RANGES += [(0x1F150, 0x1F169), (0x1F170, 0x1F189)]
_PLANES_WITH_WORDS = (range(0x40000), range(0xE0100, 0xE01F0))
_END_OF_CASED = 0x1F000


@lru_cache(maxsize=None)
def word_ranges() -> Ranges:
    category = unicodedata.category
    codes = (
        c for plane in _PLANES_WITH_WORDS for c in plane if category(chr(c)) in _WORD_CATEGORIES
    )
    return merged([*((code, code) for code in codes), *_OTHER_WORD_RANGES])


def python_misclassifies(text: str) -> bool:
    """Whether Python's `\\w` is wrong about a character here, as it is about accents and `²`."""
    return not text.isascii() and any(map(_is_misclassified, set(text)))


@lru_cache(maxsize=1 << 14)
def _is_misclassified(char: str) -> bool:
    is_word = unicodedata.category(char) in _WORD_CATEGORIES or any(
        low <= ord(char) <= high for low, high in _OTHER_WORD_RANGES
    )
    return is_word != (char.isalnum() or char == "_")


def in_any_case(ranges: Ranges) -> Ranges:
    """Add the other cases of each letter, by Unicode's simple folding."""
    letters = _cases_by_letter()
    added: set[str] = set()
    for low, high in ranges:
        if low == high:
            added.update(letters.get(low, ""))
        else:
            added.update(*(cases for code, cases in letters.items() if low <= code <= high))
    return merged(ranges + [(ord(char), ord(char)) for char in added])


@lru_cache(maxsize=None)
def _cases_by_letter() -> dict[int, str]:
    by_fold: dict[str, str] = {}
    for char in map(chr, range(_END_OF_CASED)):
        folded = char.casefold()
        if folded != char:
            by_fold[folded] = by_fold.get(folded, folded if len(folded) == 1 else "") + char
    return {ord(char): cases for cases in by_fold.values() for char in cases}
