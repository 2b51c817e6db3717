"""Explain why an edit's text was not found, well enough to get it right on the next try."""

from __future__ import annotations

from .closest import closest
from .contrast import contrast, plural
from .lines import count_lines
from .search import Haystack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator

    from .folding import Folded
    from .matching import Edit, Matcher

_TELLING_BYTES = 12  # a shorter new_text may well be in the file by chance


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
        parts.append(contrast(original, place[0], edit.old, place[1], check))
    elif not parts:
        lines = count_lines(original, 0, len(original))
        parts.append(f"Nothing like it is in the file's {plural(lines, 'line')}; read it again.")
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
