"""Sets of characters as sorted ranges of code points, for both globs and regular expressions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import List, Tuple

Ranges = List[Tuple[int, int]]

LAST = 0x10FFFF


def pairs(ends: str) -> Ranges:
    """The ranges whose first and last characters alternate in `ends`."""
    return [(ord(ends[at]), ord(ends[at + 1])) for at in range(0, len(ends), 2)]


POSIX_CLASSES = {
    "alnum": pairs("09AZaz"),
    "alpha": pairs("AZaz"),
    "ascii": pairs("\0\x7f"),
    "blank": pairs("\t\t  "),
    "cntrl": pairs("\0\x1f\x7f\x7f"),
    "digit": pairs("09"),
    "graph": pairs("!~"),
    "lower": pairs("az"),
    "print": pairs(" ~"),
    "punct": pairs("!/:@[`{~"),
    "space": pairs("\t\r  "),
    "upper": pairs("AZ"),
    "word": pairs("09AZ__az"),
    "xdigit": pairs("09AFaf"),
}


def merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    result: Ranges = []
    for low, high in sorted(ranges):
        if result and low <= result[-1][1] + 1:
            result[-1] = (result[-1][0], max(high, result[-1][1]))
        else:
            result.append((low, high))
    return result


def complement(ranges: Ranges) -> Ranges:
    edges = [(-1, -1), *merged(ranges), (LAST + 1, LAST + 1)]
    gaps = ((left[1] + 1, right[0] - 1) for left, right in zip(edges, edges[1:]))
    return [(low, high) for low, high in gaps if low <= high]


def without(ranges: Ranges, unwanted: Ranges) -> Ranges:
    return complement(complement(ranges) + unwanted)


def spelled(code: int) -> str:
    """One character, written so that Python and Rust read it alike, in a class or outside."""
    if code < 0x80:
        return chr(code) if chr(code).isalnum() else f"\\x{code:02x}"
    return f"\\U{code:08x}"


def class_body(ranges: Ranges) -> str:
    return "".join(
        spelled(low) if low == high else f"{spelled(low)}-{spelled(high)}" for low, high in ranges
    )
