"""Turn replaced byte ranges into changed runs of whole lines."""

from __future__ import annotations

from difflib import SequenceMatcher
from io import BytesIO
from itertools import accumulate
from typing import Callable, Iterable, Iterator, Tuple

from .lines import common_prefix, line_end, line_start, starts_line

Block = Tuple[int, int, int, int]  # start and end in the old text, then in the new


# Changes on neighbouring lines are joined up to this size, so that a truncated diff has `+` lines.
_MAX_JOINED_BYTES = 1024
# difflib can take cubic time. Past either limit, lines are shown as removed and added again.
_MAX_COMPARED_LINES = 20_000  # of both sides of one block
_MAX_SCANNED_LINES = 500_000  # by all the searches in one block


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
        # `shift` is not used, as the caller may have left out later replacements in this line.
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
    head = line_start(removed, common_prefix(removed, 0, added, 0))
    removed, added = removed[head:], added[head:]
    tail = _shared_tail(removed, added)
    removed, added = removed[: len(removed) - tail], added[: len(added) - tail]
    if removed.count(b"\n") + added.count(b"\n") > _MAX_COMPARED_LINES:
        yield old_start + head, old_end - tail, new_start + head, new_end - tail
        return
    # Unlike `splitlines`, `readlines` does not split at CR.
    old_lines, new_lines = BytesIO(removed).readlines(), BytesIO(added).readlines()
    old_at = list(accumulate(map(len, old_lines), initial=old_start + head))
    new_at = list(accumulate(map(len, new_lines), initial=new_start + head))
    for old_first, old_stop, new_first, new_stop in _differing_runs(old_lines, new_lines, check):
        yield old_at[old_first], old_at[old_stop], new_at[new_first], new_at[new_stop]


def _differing_runs(
    old: list[bytes], new: list[bytes], check: Callable[[], None]
) -> Iterator[Block]:
    """Ranges of line indices. Unlike `get_opcodes`, this can be cancelled and has a budget."""
    matcher = SequenceMatcher(None, old, new)
    pending, budget = [(0, len(old), 0, len(new))], _MAX_SCANNED_LINES
    while pending:
        check()
        old_first, old_stop, new_first, new_stop = run = pending.pop()
        budget -= old_stop - old_first
        in_old, in_new, size = matcher.find_longest_match(*run) if budget > 0 else (0, 0, 0)
        if size:
            pending.append((in_old + size, old_stop, in_new + size, new_stop))
            pending.append((old_first, in_old, new_first, in_new))
        elif old_first < old_stop or new_first < new_stop:
            yield run


def _shared_tail(a: bytes, b: bytes) -> int:
    """The size of the whole lines that both end with."""
    size = common_prefix(a[::-1], 0, b[::-1], 0)
    if starts_line(a, len(a) - size) and starts_line(b, len(b) - size):
        return size
    return len(a) - line_end(a, len(a) - size)
