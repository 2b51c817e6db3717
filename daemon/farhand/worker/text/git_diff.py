"""Write changes to several files as a summary, and a diff that `git apply` and `patch` accept."""

from __future__ import annotations

import os
import zlib
from base64 import b85encode
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from itertools import accumulate
from typing import TYPE_CHECKING

from farhand.worker.calls.changes import NOTHING, Change, State
from farhand.worker.contract.diff_syntax import BINARY_LINE_SIZES, NO_FILE, blob_id, quoted
from farhand.worker.contract.limits import (
    MAX_BYTES,
    MAX_FULL_DIFF_BYTES,
    MAX_LINES,
    MAX_WHOLE_FILE_BYTES,
)
from farhand.worker.contract.shown_size import shown_size

from .changed_lines import Block, changed_lines
from .diff import exact_hunks
from .lines import common_prefix, common_suffix, count_lines, line_end, line_start

if TYPE_CHECKING:
    from farhand.protocol import results

_MAX_UNDIVIDED_BYTES = 4096


def report_changes(
    changes: Sequence[Change], base: str, check: Callable[[], None], *, full: bool
) -> results.ChangeReport:
    """The diff's names are relative to the directory `base`, and the summary's paths are absolute.

    A `full` diff holds binary files too, and may have MAX_FULL_DIFF_BYTES. Any other has the caps
    for a model. Bytes that are not UTF-8 are kept as surrogates, as they are in a file's name. The
    summary alone shows directories, and modes other than the executable bit.
    """
    page, files = _Page(full), []
    for change, source in _paired(changes):
        check()
        row = _compare(change, source, base, page, check)
        if row is not None:
            files.append(row)
    return {"files": files, "diff": "".join(page.parts), "diff_truncated": page.truncated}


class _Page:
    def __init__(self, full: bool) -> None:
        self.full = full
        self.parts: list[str] = []
        self.truncated = False  # whether anything is left out
        self.is_filled = False
        self._room = MAX_FULL_DIFF_BYTES if full else MAX_BYTES
        self._lines = MAX_LINES

    def add(self, lines: Iterator[bytes]) -> None:
        for line in () if self.is_filled else lines:
            text = line.decode("utf-8", "surrogateescape")
            self._room -= len(line) if self.full else shown_size(line.decode("utf-8", "replace"))
            self._lines -= 0 if self.full else line.count(b"\n")
            if min(self._room, self._lines) < 0:
                self.truncated = self.is_filled = True
                return
            self.parts.append(text)


def _paired(changes: Sequence[Change]) -> Iterator[tuple[Change, Change | None]]:
    """Each change in full, with its source if the two are a plain rename."""
    by_path = {change.path: change for change in changes}
    renames = {
        change.moved_from: change.path
        for change in changes
        if change.moved_from is not None
        and (change.old.kind, by_path[change.moved_from].new.kind) == (None, None)
        and change.new.kind == by_path[change.moved_from].old.kind
    }
    for path in sorted(by_path.keys() - renames.keys()):
        change = by_path[path]
        source = None if change.moved_from is None else by_path[change.moved_from]
        new, like = change.new, (source or change).old
        if new.kind == like.kind:
            content = like.content if new.content is None else new.content
            new = State(new.kind, content, like.mode if new.mode is None else new.mode)
        is_rename = source is not None and renames.get(source.path) == path
        yield change._replace(new=new), source if is_rename else None


def _compare(
    change: Change, source: Change | None, base: str, page: _Page, check: Callable[[], None]
) -> results.ChangedFile | None:
    old, new, kind = (source or change).old, change.new, change.new.kind or change.old.kind
    if kind is None:
        return None
    row: results.ChangedFile = {"path": change.path, "action": "updated", "type": kind}
    if source is not None:
        row["action"], row["old_path"] = "renamed", source.path
    elif None in (old.kind, new.kind):
        row["action"] = "created" if old.kind is None else "deleted"
    if new.kind != "symlink" and new.mode is not None and new.mode != old.mode:
        row["mode"] = new.mode
    names = [os.path.relpath(each.path, base) for each in (source or change, change)]
    old, new = (state if state.kind in ("file", "symlink") else NOTHING for state in (old, new))
    # git shows a change of type as a deletion and a creation.
    pairs = [(old, new)] if old.kind == new.kind else [(old, NOTHING), (NOTHING, new)]
    counts = [_write(a, b, names, page, check) for a, b in pairs if a.kind or b.kind]
    known = [count for count in counts if count is not None]
    if counts and len(known) == len(counts):
        row["added"], row["removed"] = map(sum, zip(*known))
    same_kind = change.old.kind == change.new.kind
    unchanged = same_kind and "mode" not in row and all(count == (0, 0) for count in counts)
    return None if unchanged else row


def _write(
    old: State, new: State, names: Sequence[str], page: _Page, check: Callable[[], None]
) -> tuple[int, int] | None:
    """Add one file to the page. Returns the lines added and removed, if it is text."""
    before = after = b""
    if old.content is not new.content:
        contents = _content(old), _content(new)
        if contents[0] is None or contents[1] is None:
            page.truncated = True
            page.add(_lines(*_header(old, new, names), "Binary files differ"))
            return None
        before, after = contents[0], contents[1]
    header = _header(old, new, names)
    if before == after:
        page.add(_lines(*header if len(header) > 1 else ()))
        return 0, 0
    labels = [
        quoted(f"{side}/{name}") if state.kind else "/dev/null"
        for side, name, state in zip("ab", names, (old, new))
    ]
    if 0 in before or 0 in after:
        page.truncated |= not page.full
        page.add(_lines(*header))
        if page.full:
            page.add(_binary(before if old.kind else None, after if new.kind else None))
        else:
            page.add(_lines(f"Binary files {labels[0]} and {labels[1]} differ"))
        return None
    blocks = list(changed_lines(before, after, _differing_parts(before, after, check), check))
    old_label, new_label = (label + "\t" * (" " in label) for label in labels)
    page.add(_lines(*header, f"--- {old_label}", f"+++ {new_label}"))
    page.add(exact_hunks(before, after, blocks))
    return _count(before, after, blocks)


def _content(state: State) -> bytes | None:
    try:
        return state.read(MAX_WHOLE_FILE_BYTES)
    except PermissionError:
        return None


def _lines(*texts: str) -> Iterator[bytes]:
    return (text.encode("utf-8", "surrogateescape") + b"\n" for text in texts)


def _header(old: State, new: State, names: Sequence[str]) -> list[str]:
    lines = [f"diff --git {quoted(f'a/{names[0]}')} {quoted(f'b/{names[1]}')}"]
    if old.kind is None:
        lines.append(f"new file mode {_git_mode(new)}")
    elif new.kind is None:
        lines.append(f"deleted file mode {_git_mode(old)}")
    elif _git_mode(old) != _git_mode(new):
        lines += [f"old mode {_git_mode(old)}", f"new mode {_git_mode(new)}"]
    if names[0] != names[1]:
        lines += [f"rename from {quoted(names[0])}", f"rename to {quoted(names[1])}"]
    return lines


def _git_mode(state: State) -> str:
    if state.kind == "symlink":
        return "120000"
    return "100755" if (state.mode or 0) & 0o100 else "100644"


def _binary(old: bytes | None, new: bytes | None) -> Iterator[bytes]:
    ids = [NO_FILE if content is None else blob_id(content) for content in (old, new)]
    yield from _lines(f"index {ids[0]}..{ids[1]}", "GIT binary patch", f"literal {len(new or b'')}")
    packed, step = zlib.compress(new or b""), len(BINARY_LINE_SIZES)
    for start in range(0, len(packed), step):
        piece = packed[start : start + step]
        yield b"%c%s\n" % (BINARY_LINE_SIZES[len(piece) - 1], b85encode(piece, pad=True))
    yield b"\n"


def _count(old: bytes, new: bytes, blocks: Sequence[Block]) -> tuple[int, int]:
    added = sum(count_lines(new, start, end) for _, _, start, end in blocks)
    return added, sum(count_lines(old, start, end) for start, end, _, _ in blocks)


def _differing_parts(
    old: bytes, new: bytes, check: Callable[[], None]
) -> Iterator[tuple[int, int, bytes]]:
    """Replacements that make `new` of `old`, and are small enough for difflib where they can be.

    The texts are divided at lines that each has once, in the same order.
    """
    head = line_start(old, common_prefix(old, 0, new, 0))
    tail = common_suffix(old, len(old), new, len(new), min(len(old), len(new)) - head)
    tail = len(old) - line_end(old, len(old) - tail)
    old_at = new_at = head
    if min(len(old), len(new)) - head - tail > _MAX_UNDIVIDED_BYTES:
        in_old, in_new = (_unique_lines(text, head, len(text) - tail) for text in (old, new))
        check()
        shared = [(at, in_new[line], len(line)) for line, at in in_old.items() if line in in_new]
        for old_start, new_start, size in _longest_in_order(shared):
            if (old_start, new_start) != (old_at, new_at):
                yield old_at, old_start, new[new_at:new_start]
            old_at, new_at = old_start + size, new_start + size
    yield old_at, len(old) - tail, new[new_at : len(new) - tail]


def _unique_lines(text: bytes, start: int, end: int) -> dict[bytes, int]:
    lines = BytesIO(text[start:end]).readlines()
    counts = Counter(lines)
    offsets = accumulate(map(len, lines), initial=start)
    return {line: at for line, at in zip(lines, offsets) if counts[line] == 1}


def _longest_in_order(shared: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    """The most rows whose second fields rise, as their first do already."""
    lowest: list[int] = []  # for each length, the lowest value that a run of it can end in
    ranks = []
    for _, value, _ in shared:
        ranks.append(rank := bisect_left(lowest, value))
        lowest[rank : rank + 1] = [value]
    chosen: list[tuple[int, int, int]] = []
    for row, rank in zip(reversed(shared), reversed(ranks)):
        if rank == len(lowest) - 1 - len(chosen):
            chosen.append(row)
    return chosen[::-1]
