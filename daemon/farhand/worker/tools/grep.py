"""The grep tool."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.paths import Location, look_up
from farhand.worker.search.globs import Glob, without_dot
from farhand.worker.search.ignore_rules import GlobSet
from farhand.worker.search.line_search import LineSearch
from farhand.worker.search.page import Page, printed_size
from farhand.worker.search.policy_filter import PolicyFilter
from farhand.worker.search.programs import ProgramFailed
from farhand.worker.search.regex_parser import parse
from farhand.worker.search.ripgrep import Ripgrep, exclusion_options, glob_options
from farhand.worker.search.scanner import Line, Query
from farhand.worker.search.skipped import Skipped
from farhand.worker.search.walker import Selection, Walker

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results

DEFAULT_LIMIT = 100
MAX_LINE_CHARACTERS = 500
CUT_MARK = "... [truncated]"
_WIDTH_BYTES = 4 * MAX_LINE_CHARACTERS + 48  # always more characters than are kept
# rg's list of files is held in memory. If it is longer than this, the tree is walked instead, which
# with so many matches soon reaches a limit.
_SHORT_LIST_BYTES = 1 << 20
_LONG_LIST_BYTES = 16 << 20


@implements(lambda: methods.GREP)
def grep(call: Call, request: requests.Grep) -> results.GrepResult:
    location = look_up(call, request.path)
    pattern = parse(request.pattern, literal=request.literal, ignore_case=request.ignore_case)
    wanted = _Wanted(request.glob or "")
    is_directory = stat.S_ISDIR(call.system.stat(location.real).mode)
    query = Query(pattern, request.context, None if request.stream else _WIDTH_BYTES, is_directory)

    def as_part(rows: list[results.Match]) -> results.Part:
        return {"matches": rows} if is_directory else {"matches": rows, "single_file": True}

    matches = _Matches(Page(call, request, DEFAULT_LIMIT, as_part), request.context)
    if is_directory:
        base, policy = location.path.rstrip("/") or "/", PolicyFilter(call, location)
    else:
        call.system.open(location.real).close()  # a named file that cannot be read is an error
        call.guard.sealed_content(*location)  # and so is one that has changed since it was sealed
        (base, shown), (directory, name) = map(os.path.split, location)
        policy = PolicyFilter(call, Location(directory, directory), levels=0)
    skipped, stopped_at = Skipped(policy), None
    with LineSearch(call, query, policy, skipped) as search:
        if is_directory:
            ends_early = call.system.native and not request.stream
            most_bytes = _SHORT_LIST_BYTES if ends_early else _LONG_LIST_BYTES
            walker = Walker(call, policy, wanted, skipped)
            files = _files(walker, search.rg, policy, wanted, most_bytes)
            stopped_at = matches.gather(search.lines(files))
        else:
            matches.gather((shown, *line[1:]) for line in search.lines([name]))
    by_rg = search.rg and (is_directory or not call.guard.is_sealed(location.real))
    return {
        **matches.page.finish(),
        **skipped.fields(stopped_at),
        "matches": matches.page.rows,
        "lines_truncated": matches.cut,
        "path": location.path,
        "base": base,
        "hidden": len(policy.hidden),
        "engine": "rg" if by_rg else "python",
    }


def _files(
    walker: Walker, rg: Ripgrep | None, policy: PolicyFilter, wanted: _Wanted, most_bytes: int
) -> Iterable[str]:
    """The files to search: only those that match, if rg can be relied on to list them all."""
    ignore_files = walker.ignore_files
    # rg would obey a denied ignore file. Under a seal the walker must see every name, so that
    # `hidden` does not depend on the pattern.
    denies_rules = any(path.endswith(ignore_files.file_names) for path in policy.hidden)
    if rg and not (ignore_files.rg_may_differ or denies_rules or policy.sealed):
        options = wanted.rg_options + exclusion_options(policy.hidden)
        with suppress(ProgramFailed):
            files = walker.walk_among(*rg.matching_files(options, most_bytes))
            if not ignore_files.rg_may_differ:  # that walk has read more ignore files
                return files
    return walker.walk()


class _Wanted(Selection):
    for_find = False

    def __init__(self, text: str) -> None:
        self._negated = text.startswith("!")
        text = without_dot(text[self._negated :])
        if text.endswith("/") and not self._negated:
            text = f"{text}**" if "/" in text[:-1] else f"**/{text}**"
        globs = [Glob(text)] if text else []
        self.overrides_ignore = bool(globs) and not self._negated
        self.rg_options = glob_options(globs[0], self._negated) if globs else []
        self._files = GlobSet(glob for glob in globs if not glob.directories_only)
        self._pruned = GlobSet(globs if self._negated else ())
        self._everything = not globs

    def pick(self, prefix: str, names: list[str]) -> list[str]:
        if self._everything:
            return names
        return [name for name in names if self._files.matches(prefix + name, name) != self._negated]

    def enters(self, directory: str) -> bool:
        path = directory[:-1]
        return not (self._negated and self._pruned.matches(path, path.rpartition("/")[2]))


class _Matches:
    """Gathers lines into matches. A line between two matches goes to the first if it can."""

    def __init__(self, page: Page[results.Match], context: int) -> None:
        self.page = page
        self.cut = False
        self._context = context

    def gather(self, lines: Iterable[Line]) -> str | None:
        """Returns the file in which the page ended, if it did."""
        page = self.page
        match: results.Match = {"path": "", "line": 0, "text": ""}  # none yet
        before: list[Line] = []
        for line in lines:
            path, number, matched, _ = line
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
                match.setdefault("after", []).append(self._text(line))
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
        if before:
            match["before"] = list(map(self._text, before))
        if crowded:
            page.truncated_by = "bytes"
        return match

    def _size(self, line: Line) -> int:
        path, number, _, text = line
        if self.page.stream:
            return len(path) + len(text) + 8
        return printed_size(f"{path}:{number}: {_shortened(text)}")

    def _text(self, line: Line) -> str:
        text = line[3]
        if self.page.stream or len(text) <= MAX_LINE_CHARACTERS:
            return text
        self.cut = True
        return _shortened(text)


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_LINE_CHARACTERS else text[:MAX_LINE_CHARACTERS] + CUT_MARK
