"""Explain why an edit's text was not found, well enough to get it right on the next try."""

from __future__ import annotations

from typing import Iterator

from .endings import to_lf
from .folding import Folded
from .inputs import Edit, EditedFile
from .line_differences import describe_differences, plural
from .lines import count_lines, line_number
from .search import Haystack
from .similar_place import most_similar_place

_DISTINCTIVE_BYTES = 12  # a shorter new_text could be in the file by chance


def explain_no_match(file: EditedFile, folded: Folded, edit: Edit, edits: list[Edit]) -> str:
    original, check = file.original, file.check
    if not original:
        return "The file is empty."
    if _is_utf16(original):
        return (
            "The file is UTF-16 (or UTF-32), and an edit matches UTF-8 bytes. "
            "Convert it with iconv, or write it anew."
        )
    parts = list(_causes(file, edit, edits))
    old = to_lf(edit.old)
    place = most_similar_place(folded, Folded(old, check), check)
    if place:
        parts.append(
            describe_differences(original, file.with_lf.trace(place[0]), old, place[1], check)
        )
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


def _causes(file: EditedFile, edit: Edit, edits: list[Edit]) -> Iterator[str]:
    def line_of(text: bytes) -> int | None:
        return next((line_number(file.original, start) for start, _ in file.exact(text)), None)

    latin = _in_latin1(edit.old)
    line = line_of(latin) if latin else None
    if line:
        yield (
            f"Line {line} has these letters in Latin-1 (or Windows-1252), not UTF-8. "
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
        if next(Haystack(earlier.new, file.check).starts(edit.old), None) is not None:
            yield f"It is in edits[{earlier.index}].new_text, but all edits match the original."
            break
    line = line_of(edit.new) if len(edit.new.strip()) >= _DISTINCTIVE_BYTES else None
    if line and len(edit.new) >= len(edit.old) // 2:
        yield f"Its new_text is already at line {line}: was this edit made before?"


def _in_latin1(text: bytes) -> bytes | None:
    for encoding in () if text.isascii() else ("latin-1", "cp1252"):
        try:
            return text.decode().encode(encoding)
        except UnicodeError:
            continue
    return None
