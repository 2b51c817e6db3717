"""Turn replaced byte ranges into changed runs of whole lines, looking at nothing else."""

from __future__ import annotations

from itertools import accumulate

from .lines import common_prefix, line_end, line_start, starts_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterable, Iterator

    Block = tuple[int, int, int, int]  # start and end in the old text, then in the new

# Changes on neighbouring lines read best as one block, but a capped diff must get to the `+` side.
_MAX_JOINED_BYTES = 8192


def changed_lines(
    old: bytes,
    new: bytes,
    replacements: Iterable[tuple[int, int, bytes]],
    check: Callable[[], None],
) -> Iterator[Block]:
    """The runs of lines that differ, in order, given the replacements that made `new` of `old`."""
    for block in _touched_lines(old, new, replacements):
        check()
        yield from _without_shared_lines(old, new, block, check)


def _touched_lines(
    old: bytes, new: bytes, replacements: Iterable[tuple[int, int, bytes]]
) -> Iterator[Block]:
    old_start = new_start = shift = 0
    old_end = -1
    written, aligned = 0, False  # where the last new text ends; whether lines end there in both
    for start, end, text in replacements:
        if start >= old_end:
            first = line_start(old, start)
            if first > old_end or old_end - old_start > _MAX_JOINED_BYTES:
                if old_end >= 0:
                    yield old_start, old_end, new_start, old_end + shift
                old_start, new_start = first, first + shift
        shift += len(text) - (end - start)
        written = end + shift
        aligned = starts_line(old, end) and starts_line(new, written)
        if aligned:
            old_end = end
        elif end >= old_end:
            old_end = line_end(old, end)
    if old_end >= 0:
        # Not from `shift`: the caller may have cut the replacements short, within this line.
        yield old_start, old_end, new_start, written if aligned else line_end(new, written)


def _without_shared_lines(
    old: bytes, new: bytes, block: Block, check: Callable[[], None]
) -> Iterator[Block]:
    old_start, old_end, new_start, new_end = block
    removed, added = old[old_start:old_end], new[new_start:new_end]
    if removed == added:
        return
    if removed.find(b"\n", 0, -1) < 0 and added.find(b"\n", 0, -1) < 0:
        yield block
        return
    from .align import shared_lines

    head = line_start(removed, common_prefix(removed, 0, added, 0))
    removed, added = removed[head:], added[head:]
    tail = _shared_tail(removed, added)
    old_lines = _split(removed[: len(removed) - tail])
    new_lines = _split(added[: len(added) - tail])
    old_at = list(accumulate(map(len, old_lines), initial=old_start + head))
    new_at = list(accumulate(map(len, new_lines), initial=new_start + head))
    x = y = 0
    for kept_x, kept_y in shared_lines(old_lines, new_lines, check):
        if (kept_x, kept_y) != (x, y):
            yield old_at[x], old_at[kept_x], new_at[y], new_at[kept_y]
        x, y = kept_x + 1, kept_y + 1
    if (x, y) != (len(old_lines), len(new_lines)):
        yield old_at[x], old_at[-1], new_at[y], new_at[-1]


def _shared_tail(a: bytes, b: bytes) -> int:
    """The size of the whole lines that both end with."""
    size = common_prefix(a[::-1], 0, b[::-1], 0)
    if starts_line(a, len(a) - size) and starts_line(b, len(b) - size):
        return size
    return len(a) - line_end(a, len(a) - size)


def _split(text: bytes) -> list[bytes]:
    from io import BytesIO  # Unlike `splitlines`, it does not split at CR.

    return BytesIO(text).readlines()
