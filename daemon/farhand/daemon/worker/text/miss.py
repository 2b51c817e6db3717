"""Explain why an edit's text was not found, well enough to get it right on the next try."""

from __future__ import annotations

from .closest import closest
from .endings import to_lf
from .folding import Folded
from .lines import common_prefix, count_lines, excerpt, line_end, line_start
from .matching import without_bom
from .search import Haystack
from .views import squeeze

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator

    from .matching import Edit, Matcher

_SHOWN_LINES = 7
_SHOWN_BYTES = 160  # of each line
_MAX_DIFFERENCES = 3
_WALKED_LINES = 1000  # each way from the closest place
_COMPARED_BYTES = 2000  # of a line, on each side of the place of interest
_TELLING_BYTES = 12  # a shorter new_text may well be in the file by chance
_OTHER_TEXT = "the text differs"


def explain(
    matcher: Matcher,
    edit: Edit,
    edits: list[Edit],
    file: Folded,
    needle: Folded,
    check: Callable[[], None],
) -> str:
    original = matcher.original
    if not original:
        return "The file is empty."
    if _is_utf16(original):
        return (
            "The file is UTF-16 (or UTF-32), and an edit matches UTF-8 bytes. "
            "Convert it with iconv, or write it anew."
        )
    parts = list(_causes(matcher, edit, edits, check))
    place = closest(file, needle, check)
    if place:
        parts.append(_compare(original, place[0], edit.old, place[1], check))
    elif not parts:
        lines = count_lines(original, 0, len(original))
        parts.append(f"Nothing like it is in the file's {_plural(lines, 'line')}; read it again.")
    return " ".join(parts)


def _is_utf16(text: bytes) -> bool:
    if text.startswith((b"\xff\xfe", b"\xfe\xff")):
        return True
    # With no BOM, Latin text shows as a NUL in every other byte.
    head = text[:4096]
    fewer, more = sorted((head[0::2].count(0), head[1::2].count(0)))
    return more > 0.4 * len(head) and fewer < 0.05 * len(head)


def _causes(
    matcher: Matcher, edit: Edit, edits: list[Edit], check: Callable[[], None]
) -> Iterator[str]:
    def find(text: bytes) -> int | None:
        return next((start for start, _ in matcher.exact(text, overlapping=False)), None)

    def line(offset: int) -> int:
        return matcher.original.count(b"\n", 0, offset) + 1

    latin = _in_latin1(edit.old)
    found = find(latin) if latin else None
    if found is not None:
        yield (
            f"Line {line(found)} has these letters in Latin-1 (or Windows-1252), not UTF-8. "
            "Match only the ASCII around them, or convert the file with iconv."
        )
    elif "\ufffd".encode() in edit.old:
        yield (
            "It contains U+FFFD, which read shows for bytes that are not UTF-8, as in a Latin-1 "
            "file. Match only the text around them."
        )
    if not edit.old.strip():
        yield "It is all white space, so tabs, spaces and trailing space must match exactly."
    for earlier in edits[: edit.index]:
        if next(Haystack(earlier.new, check).starts(edit.old), None) is not None:
            yield f"It is in edits[{earlier.index}].new_text, but all edits match the original."
            break
    found = find(edit.new) if len(edit.new.strip()) >= _TELLING_BYTES else None
    if found is not None and len(edit.new) >= len(edit.old) // 2:
        yield f"Its new_text is already at line {line(found)}: was this edit made before?"


def _in_latin1(text: bytes) -> bytes | None:
    for encoding in () if text.isascii() else ("latin-1", "cp1252"):
        try:
            return text.decode().encode(encoding)
        except UnicodeError:
            continue
    return None


class _Line:
    """The line of `text` that holds `focus`."""

    def __init__(self, text: bytes, focus: int, number: int) -> None:
        self._text, self.focus, self.number = text, focus, number
        self._start, self._next = line_start(text, focus), line_end(text, focus)
        self._end = self._next - text.endswith(b"\n", self._start, self._next)
        self._end -= text.endswith(b"\r", self._start, self._end)
        self.is_first, self.is_open = self._start == 0, self._end == self._next

    def neighbour(self, step: int) -> _Line | None:
        if step < 0 and not self.is_first:
            return _Line(self._text, line_start(self._text, self._start - 1), self.number - 1)
        if step > 0 and self._next < len(self._text):
            return _Line(self._text, self._next, self.number + 1)
        return None

    def content(self, reach: int) -> bytes:
        start, end = max(self._start, self.focus - reach), min(self._end, self.focus + reach)
        return without_bom(self._text[start:end])

    def show(self) -> str:
        shown = excerpt(self._text, self._start, self._end, self.focus, _SHOWN_BYTES)
        # Control characters would be invisible, or act on a terminal.
        return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in shown)


def _compare(original: bytes, at: int, old: bytes, old_at: int, check: Callable[[], None]) -> str:
    """Say how the lines of `old` differ from the file's, where the two offsets correspond."""
    old_at = len(to_lf(old[:old_at]))
    old = to_lf(old)
    theirs = _Line(original, at, original.count(b"\n", 0, at) + 1)
    ours = _Line(old, old_at, old.count(b"\n", 0, old_at) + 1)
    found = sorted(_differences(theirs, ours, check), key=lambda pair: pair[0].number)
    notes: dict[str, str] = {}
    for line, our_line, difference in found:
        note = f"Line {line.number}: {difference}."
        if difference == _OTHER_TEXT:
            _focus_on_difference(line, our_line)
            note = f"Line {line.number}: {difference}; old_text has: {our_line.show()}"
        notes.setdefault(difference.partition(" (")[0], note)
    rows = _listing(found[0][0] if found else theirs)
    return "\n".join(["The closest lines are:", *rows, *list(notes.values())[:_MAX_DIFFERENCES]])


def _focus_on_difference(theirs: _Line, ours: _Line) -> None:
    same = common_prefix(theirs._text, theirs.focus, ours._text, ours.focus)
    if theirs.focus + same < theirs._end and ours.focus + same < ours._end:
        theirs.focus += same
        ours.focus += same


def _listing(centre: _Line) -> list[str]:
    lines = [centre]
    for step, most in ((-1, _SHOWN_LINES // 3 + 1), (1, _SHOWN_LINES)):
        line = centre.neighbour(step)
        while line and len(lines) < most:
            lines.append(line)
            line = line.neighbour(step)
    lines.sort(key=lambda line: line.number)
    width = len(str(lines[-1].number))
    return [f"{line.number:>{width}}: {line.show()}" for line in lines]


def _differences(
    theirs: _Line, ours: _Line, check: Callable[[], None]
) -> Iterator[tuple[_Line, _Line, str]]:
    """Walk both ways from a pair of lines, for as long as the two texts stay in step."""
    for step in (1, -1):
        line: _Line | None = theirs
        our_line: _Line | None = ours
        for walked in range(_WALKED_LINES):
            if not line or not our_line:
                break
            difference = _difference(line, our_line, check) if walked or step > 0 else None
            if difference:
                yield line, our_line, difference
                if walked and not difference.startswith(("indent", "case", "spacing", "trailing")):
                    break
            last, line, our_line = line, line.neighbour(step), our_line.neighbour(step)
            if not line and step > 0 and (our_line or (last.is_open and _is_closed(ours, walked))):
                yield last, ours, "the file ends here, and old_text goes on"


def _is_closed(ours: _Line, walked: int) -> bool:
    return ours._text.count(b"\n") >= ours.number + walked


def _difference(line: _Line, our_line: _Line, check: Callable[[], None]) -> str | None:
    raw_theirs, raw_ours = line.content(2 * _COMPARED_BYTES), our_line.content(_COMPARED_BYTES)
    if raw_theirs == raw_ours:
        return None
    theirs, ours = Folded(raw_theirs, check).text, Folded(raw_ours, check).text

    def agree(simplify: Callable[[bytes], bytes]) -> bool:
        # old_text may start and end in the middle of a line.
        whole, part = simplify(theirs), simplify(ours)
        if our_line.is_first:
            return part in whole if our_line.is_open else whole.endswith(part)
        return whole.startswith(part) if our_line.is_open else whole == part

    if agree(bytes):
        our_tail = raw_ours[len(raw_ours.rstrip()) :]
        if our_line.is_open:
            matters = our_tail and raw_ours not in raw_theirs
            return f"trailing space (old_text ends in {_blanks(our_tail)})" if matters else None
        tail = raw_theirs[len(raw_theirs.rstrip()) :]
        return _contrast("trailing space", tail, our_tail) if tail != our_tail else None
    if not theirs or not ours:
        return f"a blank line in {'old_text' if theirs else 'the file'} only"
    if agree(bytes.lstrip):
        return _contrast("indentation", _indent(theirs), _indent(ours))
    if agree(_casefold):
        return "case differs"
    if agree(squeeze):
        tabs = theirs.count(b"\t") != ours.count(b"\t")
        return "spacing within the line differs" + (" (tabs against spaces)" if tabs else "")
    if agree(lambda text: squeeze(_casefold(text))):
        return "case and white space differ"
    return _OTHER_TEXT


def _casefold(text: bytes) -> bytes:
    return text.decode("utf-8", "surrogateescape").casefold().encode("utf-8", "surrogateescape")


def _indent(line: bytes) -> bytes:
    return line[: len(line) - len(line.lstrip())]


def _contrast(what: str, theirs: bytes, ours: bytes) -> str:
    mixed = theirs and ours and (b"\t" in theirs) != (b"\t" in ours)
    kind = ", tabs against spaces" if mixed else ""
    return f"{what} differs{kind} (the file has {_blanks(theirs)}, old_text has {_blanks(ours)})"


def _blanks(space: bytes) -> str:
    tabs = space.count(b"\t")
    counts = ((tabs, "tab"), (len(space) - tabs, "space"))
    return " and ".join(_plural(count, noun) for count, noun in counts if count) or "none"


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)
