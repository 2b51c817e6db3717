"""Decide which bytes of the original each edit replaces."""

from __future__ import annotations

from itertools import islice

from farhand.protocol.errors import FarhandError

from .endings import BOM, Endings, to_lf, without_bom
from .search import Haystack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable, Iterator

    from .folding import Folded
    from .views import View

    Range = tuple[int, int]

_MAX_COUNTED = 10_000  # occurrences, for the message
_MAX_LISTED = 10  # line numbers, likewise


class Edit:
    """One edit of a call, and what is known of its matches."""

    def __init__(self, index: int, fields: dict[str, Any], alone: bool) -> None:
        self.index = index
        self.old: bytes = fields["old_text"]
        self.new: bytes = fields["new_text"]
        self.replace_all = bool(fields.get("replace_all"))
        self.name = "old_text" if alone else f"edits[{index}].old_text"
        self.only_match: Range | None = None  # None if it has several
        self.folded = False

    def error(self, code: str, problem: str) -> FarhandError:
        return FarhandError(code, f"{self.name} {problem}", edit=self.index)


class Matcher:
    """Searches one file. The costlier forms of it are built only when an edit needs them."""

    def __init__(self, original: bytes, label: str, check: Callable[[], None]) -> None:
        self.original = original
        self.endings = Endings(original)
        self.bom_size = len(BOM) if original.startswith(BOM) else 0
        self._label = label
        self._check = check
        self._haystack = Haystack(original, check)
        self._lf: tuple[View, Haystack] | None = None

    def locate(self, edits: list[Edit]) -> None:
        """Settle what each edit matches, or raise for the first that fails."""
        self._expect(edits)
        missed: list[Edit] = []
        for edit in edits:
            self._check()
            found = self._first_exact(edit)
            if not found:
                missed.append(edit)
            elif len(found) == 1:
                edit.only_match = found[0]
            elif not edit.replace_all:
                self._locate_folded(missed, edits)
                ranges = self.exact(edit.old, overlapping=True)
                raise self._ambiguous(edit, ranges, "occurs", ", or set replace_all")
        self._locate_folded(missed, edits)

    def exact(self, old: bytes, *, overlapping: bool) -> Iterator[Range]:
        """The ranges that equal `old` but for their line endings."""
        start = 0 if old.startswith(BOM) else self.bom_size
        needle = self.as_in_file(old)
        if needle is None:
            return self._exact_in_mixed(to_lf(old), overlapping, start)
        size = len(needle)
        starts = self._haystack.starts(needle, overlapping=overlapping, start=start)
        return ((found, found + size) for found in starts)

    def as_in_file(self, text: bytes) -> bytes | None:
        """`text` with the file's line endings; None if that depends on where it is."""
        text = to_lf(text)
        if self.endings.uniform:
            return text.replace(b"\n", self.endings.uniform)
        return None if b"\n" in text else text

    def _exact_in_mixed(self, needle: bytes, overlapping: bool, first: int) -> Iterator[Range]:
        view, haystack = self._with_lf()
        for found in haystack.starts(needle, overlapping=overlapping, start=first):
            start, end = view.trace(found, late=True), view.trace(found + len(needle), late=True)
            assert start is not None and end is not None, "an LF has no inside"
            yield start, end

    def _with_lf(self) -> tuple[View, Haystack]:
        if self._lf is None:
            from .views import LfView

            view = LfView(self.original, self._check)
            self._lf = view, Haystack(view.text, self._check)
        return self._lf

    def _expect(self, edits: list[Edit]) -> None:
        if len(edits) == 1:
            return
        needles = {edit.old: self.as_in_file(edit.old) for edit in edits}
        self._haystack.expect({needle for needle in needles.values() if needle})
        spanning = {to_lf(old) for old, needle in needles.items() if needle is None}
        if spanning:
            self._with_lf()[1].expect(spanning)

    def _first_exact(self, edit: Edit) -> list[Range]:
        """Up to two matches, which is enough to know whether there is just one."""
        found = list(islice(self.exact(edit.old, overlapping=not edit.replace_all), 2))
        if not found and edit.old.startswith(BOM) and edit.old != BOM:
            edit.old = edit.old[len(BOM) :]
            edit.new = without_bom(edit.new)
            return self._first_exact(edit) if not edit.old.startswith(BOM) else []
        return found

    def _locate_folded(self, missed: list[Edit], edits: list[Edit]) -> None:
        if not missed:
            return
        from .folding import Folded

        file = Folded(self.original, self._check)
        needles = [Folded(edit.old, self._check) for edit in missed]
        file.haystack.expect({needle.text for needle in needles if needle.text.strip()})
        for edit, needle in zip(missed, needles):
            found = list(islice(file.ranges(needle, self.bom_size), 2))
            if not found:
                raise self._no_match(edit, edits, file, needle)
            if len(found) > 1:
                verb = "has no exact match, and with quotes, dashes or trailing space folded occurs"
                ranges = file.ranges(needle, self.bom_size)
                raise self._ambiguous(edit, ranges, verb, ", or copy it exactly")
            edit.only_match, edit.folded = found[0], True

    def _no_match(
        self, edit: Edit, edits: list[Edit], file: Folded, needle: Folded
    ) -> FarhandError:
        from .miss import explain

        advice = explain(self, edit, edits, file, needle, self._check)
        return edit.error("no_match", f"was not found in {self._label}. {advice}")

    def _ambiguous(
        self, edit: Edit, ranges: Iterable[Range], verb: str, alternative: str
    ) -> FarhandError:
        starts = [start for start, _ in islice(ranges, _MAX_COUNTED + 1)]
        count = f"over {_MAX_COUNTED:,}" if len(starts) > _MAX_COUNTED else f"{len(starts):,}"
        numbers, line, counted = [], 1, 0
        for start in starts[:_MAX_LISTED]:
            line += self.original.count(b"\n", counted, start)
            counted = start
            numbers.append(str(line))
        distinct = list(dict.fromkeys(numbers))
        where = ("lines " if len(distinct) > 1 else "line ") + ", ".join(distinct)
        return edit.error(
            "ambiguous_match",
            f"{verb} {count} times in {self._label}, "
            f"{'first on' if len(starts) > _MAX_LISTED else 'on'} {where}. "
            f"Add surrounding text to make it unique{alternative}.",
        )
