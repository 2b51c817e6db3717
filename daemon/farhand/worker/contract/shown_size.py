"""The size of a text as agents count it when they decide whether to cut a result."""

from __future__ import annotations

import json
from typing import Callable

# The strictest agents pass on 40,000 characters of JSON, or 10,000 tokens of four bytes each. The
# difference is left for the notice.
MAX_SHOWN_SIZE = 36_000


def shown_size(text: str) -> int:
    """Its length as a JSON string. A character beyond ASCII counts as a whole token, of four."""
    plain = text.encode("ascii", "ignore").decode()
    return len(json.dumps(plain, ensure_ascii=False)) - 2 + 4 * (len(text) - len(plain))


def longest_fitting(most: int, fits: Callable[[int], bool]) -> int:
    """The greatest length, up to `most`, that fits."""
    if fits(most):
        return most
    low, high = 0, most
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def fitting_start(text: str, room: int = MAX_SHOWN_SIZE) -> str:
    return text[: longest_fitting(min(len(text), room), lambda n: shown_size(text[:n]) <= room)]


def fitting_end(text: str, room: int = MAX_SHOWN_SIZE) -> str:
    return fitting_start(text[::-1], room)[::-1]
