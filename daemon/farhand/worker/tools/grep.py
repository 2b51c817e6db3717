"""The grep tool."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.paths import Location, look_up
from farhand.worker.search.excerpts import MAX_LINE_CHARACTERS
from farhand.worker.search.hints import refuse_misread_regex
from farhand.worker.search.line_search import LineSearch
from farhand.worker.search.page import Page, printed_size
from farhand.worker.search.policy_filter import PolicyFilter
from farhand.worker.search.regex_parser import Choice, parse
from farhand.worker.search.scanner import Line, Query
from farhand.worker.search.skipped import Skipped
from farhand.worker.search.tree_search import TreeSearch, WantedFiles

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results

DEFAULT_LIMIT = 100
_DEFAULT_FILES = 1000
CUT_MARK = "... [truncated]"
_COLUMN_NOTE_BYTES = 32  # allowed for printing `column`
_MAY_HOLD_IT = "Not UTF-8, and may hold the text: write . for each character beyond ASCII"


@implements(lambda: methods.GREP)
def grep(call: Call, request: requests.Grep) -> results.GrepResult:
    location = look_up(call, request.path)
    pattern = _parsed(request.pattern, request)
    obeys = not (request.all or request.ignored)
    wanted = WantedFiles(request.glob or "", location.path, obeys_ignore_files=obeys)
    is_directory = stat.S_ISDIR(call.system.stat(location.real).mode)
    skip_binary = is_directory and not request.all
    query = Query(
        pattern,
        request.context,
        cut=not request.stream,
        skip_binary=skip_binary,
        output=request.output,
    )

    about: results.Part = {} if is_directory else {"single_file": True}
    matches = (_Matches if request.output == "lines" else _Files)(call, request, about)
    if is_directory:
        base, policy = location.path.rstrip("/") or "/", PolicyFilter(call, location)
    else:
        call.system.open(location.real).close()  # a named file that cannot be read is an error
        call.guard.sealed_content(*location)  # and so is one that has changed since it was sealed
        (base, shown), (directory, name) = map(os.path.split, location)
        policy = PolicyFilter(call, Location(directory, directory), levels=0)
    skipped, stopped_at = Skipped(policy), None
    left_out: list[results.LeftOut] = []
    with LineSearch(call, query, policy, skipped) as search:
        if is_directory:
            tree = TreeSearch(call, search, policy, wanted, skipped)
            files = tree.files(ends_early=call.system.native and not request.stream)
            stopped_at = matches.gather(search.lines(files))
        else:
            matches.gather((shown, *line[1:]) for line in search.lines([name]))
        if not (matches.page.count or request.literal):
            refuse_misread_regex(request.pattern, pattern)
        if is_directory and not matches.page.truncated_by:
            left_out = tree.left_out(query, matches.files)
    if not matches.page.count and not request.pattern.isascii():
        only = None if is_directory else name
        _note_other_encoding(call, request, policy, wanted, skipped, only)
    by_rg = search.rg and not request.multiline
    by_rg = by_rg and (is_directory or not call.guard.is_sealed(location.real))
    result: results.SearchResult = {
        **matches.page.finish(),
        **skipped.fields(stopped_at),
        "path": location.path,
        "base": base,
        "hidden": len(policy.hidden),
        "engine": "rg" if by_rg else "python",
        "left_out": left_out,
    }
    if isinstance(matches, _Files):
        return {**result, "matches": [], "lines_truncated": False, "files": matches.page.rows}
    return {**result, "matches": matches.page.rows, "lines_truncated": matches.cut, "files": []}


def _parsed(pattern: str, request: requests.Grep) -> Choice:
    return parse(
        pattern,
        literal=request.literal,
        ignore_case=request.ignore_case,
        multiline=request.multiline,
    )


def _note_other_encoding(
    call: Call,
    request: requests.Grep,
    policy: PolicyFilter,
    wanted: WantedFiles,
    skipped: Skipped,
    only_file: str | None,
) -> None:
    """For an empty answer. In Latin-1 or the like, a character beyond ASCII is read as U+FFFD."""
    blurred = re.sub(r"[^\x00-\x7f]", "\ufffd", request.pattern)
    try:
        pattern = _parsed(blurred, request)
    except FarhandError:  # as for a range that now runs backwards
        return
    query = Query(pattern, 0, cut=True, skip_binary=True)
    with LineSearch(call, query, policy, skipped) as search:
        if only_file:
            files: Iterable[str] = [only_file]
        elif call.system.native or search.rg or query.fixed_text.texts:
            files = TreeSearch(call, search, policy, wanted, skipped).files(ends_early=True)
        else:  # every file would have to cross the link
            return
        if line := next(search.lines(files), None):
            skipped.add(line[0], _MAY_HOLD_IT)


class _Files:
    """Gathers a row for each file that matches."""

    def __init__(self, call: Call, request: requests.Grep, about: results.Part) -> None:
        self.page: Page[results.MatchingFile] = Page(
            call, request, _DEFAULT_FILES, lambda rows: {**about, "files": rows}
        )
        self.files: set[str] = set()
        self._counts = request.output == "counts"

    def gather(self, tallies: Iterable[Line]) -> str | None:
        """Returns the file at which the page ended, if it did."""
        for path, count, *_ in tallies:
            row: results.MatchingFile = {"path": path}
            if self._counts:
                row["count"] = count
            if not self.page.add(row, printed_size(f"{path}: {count}")):
                return path
            self.files.add(path)
        return None


class _Matches:
    """Gathers lines into matches. A line between two matches goes to the first if it can."""

    def __init__(self, call: Call, request: requests.Grep, about: results.Part) -> None:
        self.page: Page[results.Match] = Page(
            call, request, DEFAULT_LIMIT, lambda rows: {**about, "matches": rows}
        )
        self.cut = False
        self.files: set[str] = set()  # with a match
        self._context = request.context

    def gather(self, lines: Iterable[Line]) -> str | None:
        """Returns the file in which the page ended, if it did."""
        page = self.page
        match: results.Match = {"path": "", "line": 0, "text": ""}  # none yet
        before: list[Line] = []
        for line in lines:
            path, number, matched, _, _ = line
            follows = path == match["path"] and number - match["line"] <= self._context
            if page.truncated_by and not follows:
                break
            if matched and not page.truncated_by:
                added = self._add(line, before)
                if added:
                    match, before = added, []
                    continue
                if page.count < page.limit or not follows:
                    return path
            if not follows:
                before.append(line)
            elif page.grow(self._size(line)):
                match.setdefault("after", []).append(self._context_text(line))
            else:
                return path
        return match["path"] if page.truncated_by else None

    def _add(self, line: Line, before: list[Line]) -> results.Match | None:
        page = self.page
        size = self._size(line)
        crowded = False
        if before:
            sizes = list(map(self._size, before))
            size += sum(sizes)
            # The first match is worth more than the far end of its context.
            while not page.count and size > page.room and before:
                size -= sizes.pop(0)
                before, crowded = before[1:], True
        match: results.Match = {"path": line[0], "line": line[1], "text": ""}
        if not page.add(match, size):
            return None
        match["text"] = self._text(line)
        if line[4] > 1:
            match["column"], self.cut = line[4], True
        self.files.add(line[0])
        if before:
            match["before"] = list(map(self._text, before))
        if crowded:
            page.truncated_by = "bytes"
        return match

    def _size(self, line: Line) -> int:
        path, number, _, text, column = line
        if self.page.stream:
            return len(path) + len(text) + 8
        return printed_size(f"{path}:{number}: {_shortened(text)}") + _COLUMN_NOTE_BYTES * (
            column > 1
        )

    def _context_text(self, line: Line) -> str:
        """A match beyond the limit can be context, which has no `column` to show a cut start."""
        self.cut |= line[4] > 1
        return "..." * (line[4] > 1) + self._text(line)

    def _text(self, line: Line) -> str:
        text = line[3]
        if self.page.stream or len(text) <= MAX_LINE_CHARACTERS:
            return text
        self.cut = True
        return _shortened(text)


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_LINE_CHARACTERS else text[:MAX_LINE_CHARACTERS] + CUT_MARK
