"""Show the lines that an edit nearly matched, and name what differs."""

from __future__ import annotations

from .endings import to_lf, without_bom
from .folding import Folded
from .lines import common_prefix, excerpt, line_end, line_start
from .views import squeeze

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator

_LINES_BEFORE = 2  # shown before the first difference
_LINES_AFTER = 4
_SHOWN_BYTES = 160  # of each line
_MAX_DIFFERENCES = 3
_WALKED_LINES = 1000  # each way from the closest place
_COMPARED_BYTES = 2000  # of a line, on each side of its focus


class _Line:
    """The line of `text` that holds `focus`, which is the part of it that matters if it is long."""

    def __init__(self, text: bytes, focus: int, number: int | None = None) -> None:
        self._text, self._focus = text, focus
        self.number = number or text.count(b"\n", 0, focus) + 1
        self._start, self._next = line_start(text, focus), line_end(text, focus)
        self._end = self._next - text.endswith(b"\n", self._start, self._next)
        self._end -= text.endswith(b"\r", self._start, self._end)
        self.is_first = self._start == 0
        self.is_last = self._next == len(text)
        self.is_unfinished = self._end == self._next

    def walk(self, step: int, most: int) -> Iterator[_Line]:
        """Up to `most` lines after this one if `step` is 1, or before it if -1."""
        line = self
        for _ in range(most):
            if line.is_first if step < 0 else line.is_last:
                return
            start = line_start(self._text, line._start - 1) if step < 0 else line._next
            line = _Line(self._text, start, line.number + step)
            yield line

    def content(self, reach: int) -> bytes:
        start, end = max(self._start, self._focus - reach), min(self._end, self._focus + reach)
        return without_bom(self._text[start:end])

    def focus_on_difference(self, other: _Line) -> None:
        same = common_prefix(self._text, self._focus, other._text, other._focus)
        if self._focus + same < self._end and other._focus + same < other._end:
            self._focus += same
            other._focus += same

    def show(self) -> str:
        shown = excerpt(self._text, self._start, self._end, self._focus, _SHOWN_BYTES)
        # Control characters would be invisible, or act on a terminal.
        return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in shown)


def contrast(original: bytes, at: int, old: bytes, old_at: int, check: Callable[[], None]) -> str:
    """Say how the lines of `old` differ from the file's, given two offsets that correspond."""
    anchor = _Line(original, at)
    found = list(_differences(anchor, _Line(to_lf(old), len(to_lf(old[:old_at]))), check))
    found.sort(key=lambda pair: pair[0].number)
    notes: dict[str, str] = {}  # the first of each kind
    for line, difference in found:
        notes.setdefault(difference.partition(" (")[0], f"Line {line.number}: {difference}")
    rows = _listing(found[0][0] if found else anchor)
    return "\n".join(["The closest lines are:", *rows, *list(notes.values())[:_MAX_DIFFERENCES]])


def _listing(centre: _Line) -> list[str]:
    before = list(centre.walk(-1, _LINES_BEFORE))
    lines = [*reversed(before), centre, *centre.walk(1, _LINES_AFTER)]
    width = len(str(lines[-1].number))
    return [f"{line.number:>{width}}: {line.show()}" for line in lines]


def _differences(
    theirs: _Line, ours: _Line, check: Callable[[], None]
) -> Iterator[tuple[_Line, str]]:
    """Walk both ways from a line of the file and one of old_text, while they stay in step."""
    difference, _ = _compare(theirs, ours, check)
    if difference:
        yield theirs, difference
    for step in (-1, 1):
        line, our_line, in_step = theirs, ours, True
        for line, our_line in zip(theirs.walk(step, _WALKED_LINES), ours.walk(step, _WALKED_LINES)):
            difference, in_step = _compare(line, our_line, check)
            if difference:
                yield line, difference
            if not in_step:
                break
        if in_step and step < 0 and line.is_first and not our_line.is_first:
            yield line, "the file starts here, but old_text has lines before it"
        if in_step and step > 0 and line.is_last:
            if not our_line.is_last:
                yield line, "the file ends here, but old_text goes on"
            elif line.is_unfinished and not our_line.is_unfinished:
                yield line, "the file ends without the newline that old_text has"


def _compare(line: _Line, our_line: _Line, check: Callable[[], None]) -> tuple[str | None, bool]:
    """What differs, if anything, and whether these are still versions of the same line."""
    raw_theirs, raw_ours = line.content(2 * _COMPARED_BYTES), our_line.content(_COMPARED_BYTES)
    if raw_theirs == raw_ours:
        return None, True
    theirs, ours = Folded(raw_theirs, check).text, Folded(raw_ours, check).text

    def agree(simplify: Callable[[bytes], bytes]) -> bool:
        # old_text may start and end in the middle of a line.
        whole, part = simplify(theirs), simplify(ours)
        if our_line.is_first:
            return part in whole if our_line.is_unfinished else whole.endswith(part)
        return whole.startswith(part) if our_line.is_unfinished else whole == part

    if agree(bytes):
        return _trailing_space(raw_theirs, raw_ours, our_line.is_unfinished), True
    if not theirs or not ours:
        return f"only {'old_text' if theirs else 'the file'} has a blank line here", False
    if agree(bytes.lstrip):
        return _blanks_differ("indentation", _indent(theirs), _indent(ours)), True
    if agree(_casefold):
        return "case differs", True
    if agree(squeeze):
        tabs = (b"\t" in theirs.strip()) != (b"\t" in ours.strip())
        return "spacing within the line differs" + ", tabs against spaces" * tabs, True
    if agree(lambda text: squeeze(_casefold(text))):
        return "case and white space differ", True
    line.focus_on_difference(our_line)
    return f"the text differs (old_text has: {our_line.show()})", False


def _trailing_space(theirs: bytes, ours: bytes, ours_is_unfinished: bool) -> str | None:
    tail, our_tail = theirs[len(theirs.rstrip()) :], ours[len(ours.rstrip()) :]
    if not ours_is_unfinished:
        return _blanks_differ("trailing space", tail, our_tail) if tail != our_tail else None
    if not ours.strip() and not theirs.startswith(ours):  # It is the start of the file's line.
        return _blanks_differ("indentation", _indent(theirs), ours)
    if not our_tail or ours in theirs:
        return None
    return f"trailing space differs (old_text ends in {_blanks(our_tail)})"


def _casefold(text: bytes) -> bytes:
    return text.decode("utf-8", "surrogateescape").casefold().encode("utf-8", "surrogateescape")


def _indent(line: bytes) -> bytes:
    return line[: len(line) - len(line.lstrip())]


def _blanks_differ(what: str, theirs: bytes, ours: bytes) -> str:
    mixed = theirs and ours and (b"\t" in theirs) != (b"\t" in ours)
    kind = ", tabs against spaces" if mixed else ""
    return f"{what} differs{kind} (the file has {_blanks(theirs)}, old_text has {_blanks(ours)})"


def _blanks(space: bytes) -> str:
    tabs = space.count(b"\t")
    counts = ((tabs, "tab"), (len(space) - tabs, "space"))
    return " and ".join(plural(count, noun) for count, noun in counts if count) or "none"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)
