"""Find lines in a large text without splitting it. Only LF ends a line."""

from __future__ import annotations

_COMPARED_BYTES = 1024  # at a time


def line_start(text: bytes, offset: int) -> int:
    return text.rfind(b"\n", 0, offset) + 1


def line_end(text: bytes, offset: int) -> int:
    """The offset just past the line that holds `offset`, with its LF if it has one."""
    return text.find(b"\n", offset) + 1 or len(text)


def line_number(text: bytes, offset: int) -> int:
    return text.count(b"\n", 0, offset) + 1


def column_number(text: bytes, offset: int) -> int:
    """The character of its line, from 1, that is at `offset`, as `read` counts them."""
    return count_characters(text, line_start(text, offset), offset) + 1


def count_characters(text: bytes, start: int, end: int) -> int:
    return len(str(memoryview(text)[start:end], "utf-8", "replace"))


def starts_line(text: bytes, offset: int) -> bool:
    return offset == 0 or text[offset - 1] == 0x0A


def count_lines(text: bytes, start: int, end: int) -> int:
    """How many lines lie in the range, an unfinished last one included."""
    return text.count(b"\n", start, end) + (start < end and not starts_line(text, end))


def after_newlines(text: bytes, start: int, count: int) -> int:
    """The offset just past the `count`-th LF from `start`, which must exist."""
    end = len(text)
    while count > 16:  # Halving the range with `count` is much faster than a step for each LF.
        middle = (start + end) // 2
        found = text.count(b"\n", start, middle)
        if found < count:
            start, count = middle, count - found
        else:
            end = middle
    for _ in range(count):
        start = text.index(b"\n", start) + 1
    return start


def common_prefix(a: bytes, a_start: int, b: bytes, b_start: int) -> int:
    """For how many bytes `a` and `b` agree from these offsets on."""
    most = min(len(a) - a_start, len(b) - b_start)
    for same in range(0, most, _COMPARED_BYTES):
        stop = min(same + _COMPARED_BYTES, most)
        left, right = a[a_start + same : a_start + stop], b[b_start + same : b_start + stop]
        if left != right:
            difference = int.from_bytes(left, "big") ^ int.from_bytes(right, "big")
            return stop - (difference.bit_length() + 7) // 8
    return most


def common_suffix(a: bytes, a_end: int, b: bytes, b_end: int, most: int) -> int:
    """For how many bytes, up to `most`, `a` and `b` agree before these offsets."""
    return common_prefix(a[a_end - most : a_end][::-1], 0, b[b_end - most : b_end][::-1], 0)


def excerpt(text: bytes, start: int, end: int, focus: int, width: int) -> str:
    """At most `width` bytes of the range, around `focus`, with an ellipsis for what is left out."""
    low, high = window(text, start, end, focus, width)
    return "…" * (low > start) + text[low:high].decode("utf-8", "replace") + "…" * (high < end)


def window(text: bytes, start: int, end: int, focus: int, width: int) -> tuple[int, int]:
    """The part of the range that `excerpt` shows."""
    low = max(start, min(focus - width // 2, end - width))
    high = min(end, low + width)
    for _ in range(3):  # Cut between characters, which have up to three continuation bytes.
        low += start < low < high and text[low] & 0xC0 == 0x80
        high -= low < high < end and text[high] & 0xC0 == 0x80
    return low, high


def without_space(text: bytes) -> bytes:
    return text.translate(None, b" \t\n\r\v\f")
