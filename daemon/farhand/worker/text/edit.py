"""Apply a call's edits to a file's bytes.

Matches flow through as a sorted stream and are never all held at once, so memory stays
proportional to the file however many there are.
"""

from __future__ import annotations

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.limits import MAX_WHOLE_FILE_BYTES

from .diff import unified_diff
from .endings import BOM, has_lone_cr, to_lf, without_bom
from .matching import Edit, Matcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable, Iterator

    Replacement = tuple[int, int, bytes]  # start and end in the original, and the new bytes

_BULK_MAX_NEEDLE_BYTES = 32  # bounds the worst case of one `bytes.replace` over the whole file
_REPLACEMENTS_PER_CHECK = 1024


def apply_edits(
    original: bytes, edits: list[dict[str, Any]], label: str, check: Callable[[], None]
) -> tuple[bytes, dict[str, Any]]:
    """The edited bytes, and the fields of an `edit` result that describe the change.

    `label` names the file in messages and in the diff. Raises `FarhandError` if any edit fails.
    """
    parsed = _parse(edits)
    matcher = Matcher(original, label, check)
    matcher.locate(parsed)
    plan = _Plan(matcher, parsed, label, check)
    edited, count = plan.build()
    if edited == original:
        raise FarhandError(
            "invalid_request",
            f"the edit would leave {label} unchanged: new_text equals what it replaces. "
            "An edit keeps the file's line endings and BOM; to change those, write the file.",
            **({"edit": 0} if len(parsed) == 1 else {}),
        )
    result = unified_diff(original, edited, plan.changes(), label, check)
    result.update(replacements=count, folded=[edit.index for edit in parsed if edit.folded])
    return edited, result


def _parse(edits: list[dict[str, Any]]) -> list[Edit]:
    if not edits:
        raise FarhandError("invalid_request", "edits is empty: give at least one edit")
    parsed = [Edit(index, fields, len(edits) == 1) for index, fields in enumerate(edits)]
    for edit in parsed:
        if not edit.old:
            raise edit.error("invalid_request", "is empty. To fill an empty file, write it.")
        if edit.replace_all and edit.old.endswith(b"\r") and not edit.new.endswith((b"\r", b"\n")):
            # Whoever asks this means to strip CRs, and would get the whole file on one line.
            raise edit.error(
                "invalid_request",
                "ends in CR, which matches any line ending, so replace_all would join lines. "
                "To change line endings, write the file; to join lines, end it in LF.",
            )
    return parsed


class _Plan:
    """The replacements that located edits call for."""

    def __init__(
        self, matcher: Matcher, edits: list[Edit], label: str, check: Callable[[], None]
    ) -> None:
        self._matcher = matcher
        self._original = matcher.original
        self._edits = edits
        self._label = label
        self._check = check
        # The usual case, worked out once: the new text does not depend on where it goes.
        self._fixed = [self._fixed_text(edit) for edit in edits]

    def build(self) -> tuple[bytes, int]:
        """The edited file, and the number of replacements."""
        return self._build_in_bulk() or self._build_piecewise()

    def changes(self) -> Iterator[Replacement]:
        """The replacements, without those of edits that put back what they find."""
        return self._replacements(
            [edit for edit in self._edits if edit.folded or not self._is_idle(edit)]
        )

    def _is_idle(self, edit: Edit) -> bool:
        return edit.old == edit.new and self._fixed[edit.index] is not None

    def _build_in_bulk(self) -> tuple[bytes, int] | None:
        """Leave a lone replace_all to C, where nothing differs from one match to the next."""
        edit, new = self._edits[0], self._fixed[0]
        if len(self._edits) > 1 or edit.only_match or new is None:
            return None
        old = self._matcher.as_in_file(edit.old)
        if old is None or len(old) > _BULK_MAX_NEEDLE_BYTES:
            return None
        if self._matcher.bom_size and old[0] in BOM:
            return None
        count = self._original.count(old)
        self._require_size(len(self._original) + count * (len(new) - len(old)))
        self._check()
        return self._original.replace(old, new), count

    def _build_piecewise(self) -> tuple[bytes, int]:
        if self._most_growth() > MAX_WHOLE_FILE_BYTES - len(self._original):
            growth = sum(len(new) - (end - at) for at, end, new in self._replacements(self._edits))
            self._require_size(len(self._original) + growth)
        source = memoryview(self._original)
        batches: list[bytes] = []
        pieces: list[bytes | memoryview] = []
        copied = count = 0
        for start, end, new in self._replacements(self._edits):
            pieces += source[copied:start], new
            copied = end
            count += 1
            if not count % _REPLACEMENTS_PER_CHECK:
                batches.append(b"".join(pieces))
                pieces.clear()
        return b"".join([*batches, *pieces, source[copied:]]), count

    def _most_growth(self) -> int:
        """An upper bound that usually spares a pass to find the result's size."""
        total = 0
        for edit in self._edits:
            longest = len(edit.new) + edit.new.count(b"\n") + edit.new.count(b"\r")
            if edit.only_match:
                total += longest
            else:
                shortest = len(to_lf(edit.old))
                total += max(0, longest - shortest) * (len(self._original) // shortest)
        return total + len(BOM)

    def _require_size(self, size: int) -> None:
        if size > MAX_WHOLE_FILE_BYTES:
            raise FarhandError(
                "too_large",
                f"the edit would make {self._label} {size:,} bytes, and the limit for an edit is "
                f"{MAX_WHOLE_FILE_BYTES:,}. Write the file, or change it with a command.",
            )

    def _replacements(self, edits: list[Edit]) -> Iterator[Replacement]:
        """In the file's order. Raises on reaching two that overlap."""
        fixed, bom_size = self._fixed, self._matcher.bom_size
        reached = previous = 0
        for count, (start, end, index) in enumerate(self._matches(edits)):
            if not count % _REPLACEMENTS_PER_CHECK:
                self._check()
            if start < reached:
                raise self._overlap(previous, index, start)
            reached, previous = end, index
            new = fixed[index]
            if new is None:
                new = self._text_at(self._edits[index], start, end)
            yield start if start > bom_size else bom_size, end, new

    def _matches(self, edits: list[Edit]) -> Iterable[tuple[int, int, int]]:
        single = sorted((*edit.only_match, edit.index) for edit in edits if edit.only_match)
        if len(single) == len(edits):
            return single
        from heapq import merge

        return merge(single, *[self._all_matches(edit) for edit in edits if not edit.only_match])

    def _all_matches(self, edit: Edit) -> Iterator[tuple[int, int, int]]:
        index = edit.index
        return ((at, end, index) for at, end in self._matcher.exact(edit.old, overlapping=False))

    def _fixed_text(self, edit: Edit) -> bytes | None:
        return None if edit.new.startswith(BOM) else self._matcher.as_in_file(edit.new)

    def _text_at(self, edit: Edit, start: int, end: int) -> bytes:
        matcher, new = self._matcher, edit.new
        if matcher.bom_size and start <= matcher.bom_size:
            new = without_bom(new)  # The file's own is kept.
        ending = matcher.endings.at(start)
        # Amid LF lines a CR is content. One that the match held must not turn into a line break.
        keeps_cr = b"\r" in new and ending != b"\r" and has_lone_cr(self._original[start:end])
        return (new.replace(b"\r\n", b"\n") if keeps_cr else to_lf(new)).replace(b"\n", ending)

    def _overlap(self, one: int, other: int, offset: int) -> FarhandError:
        first, second = sorted((one, other))
        line = self._original.count(b"\n", 0, offset) + 1
        return FarhandError(
            "invalid_request",
            f"edits[{first}] and edits[{second}] overlap on line {line} of {self._label}. "
            "All edits match the original file: merge these two into one.",
            edit=second,
        )
