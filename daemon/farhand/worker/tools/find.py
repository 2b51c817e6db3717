"""The find tool."""

from __future__ import annotations

import errno
import os
import re
import stat
from contextlib import suppress
from itertools import count, takewhile

from farhand.worker.calls.paths import look_up
from farhand.worker.search.globs import GLOBSTAR, STAR, Glob, segment_regex, without_dot
from farhand.worker.search.page import Page, printed_size
from farhand.worker.search.programs import Run, Unusable, usable
from farhand.worker.search.ranges import spelled
from farhand.worker.search.screen import Screen
from farhand.worker.search.tree import Selection, Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from farhand.worker.calls.call import Call, Fields
    from farhand.worker.search.globs import Segment

DEFAULT_LIMIT = 1000
_OLDEST_FD = (8, 6)  # that is tested; its output must mark directories with a slash


def find(call: Call, *, pattern: str, path: str, limit: float | None, stream: bool) -> Fields:
    location = look_up(call, path)
    wanted = _Wanted(pattern, location.path)
    if not stat.S_ISDIR(call.system.stat(location.real).mode):
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), location.path)
    page = Page(call, "paths", limit, DEFAULT_LIMIT, stream)
    screen = Screen(call, location)
    tree = Tree(call, screen, wanted)
    paths = _paths(call, tree, wanted, page)
    stopped_at = None
    for found in filter(screen.allows, paths) if screen.active else paths:
        if not page.add(found, printed_size(found)):
            stopped_at = found
            break
    return {
        **page.finish(),
        **tree.skipped.fields(stopped_at),
        "path": location.path,
        "base": location.path.rstrip("/") or "/",
        "hidden": len(screen.hidden),
        "engine": "python" if tree.walked else "fd",
    }


class _Wanted(Selection):
    for_find = True

    def __init__(self, pattern: str, root: str) -> None:
        self.glob = glob = Glob(without_dot(pattern) or "*")
        self._base = (root.rstrip("/") + "/")[1:] if pattern.startswith("/") else ""
        self.ignore_case = not any(char.isupper() for char in pattern)
        flags = re.DOTALL | (re.IGNORECASE if self.ignore_case else 0)
        self._matches = re.compile(glob.regex(), flags).fullmatch
        # For each alternative: the segments that lead to its first `**` or its last segment.
        self._ways = [
            (
                [
                    re.compile(segment_regex(segment, count()), flags).fullmatch
                    for segment in takewhile(GLOBSTAR.__ne__, segments[:-1])
                ],
                GLOBSTAR in segments or not glob.anchored,
            )
            for segments in glob.alternatives
        ]
        self.everywhere = any(endless and not way for way, endless in self._ways)
        self.any_depth = any(endless for _, endless in self._ways)

    def pick(self, prefix: str, names: list[str]) -> list[str]:
        if self.glob.directories_only:
            return []
        if not self.glob.anchored:
            return list(filter(self._matches, names))
        prefix = self._base + prefix
        return [name for name in names if self._matches(prefix + name)]

    def lists(self, directory: str) -> bool:
        path = self._base + directory[:-1]
        return bool(self._matches(path if self.glob.anchored else path.rpartition("/")[2]))

    def enters(self, directory: str) -> bool:
        if self.everywhere:
            return True
        names = (self._base + directory).split("/")[:-1]
        return any(
            (endless or len(names) <= len(way)) and all(fits(n) for fits, n in zip(way, names))
            for way, endless in self._ways
        )


def _paths(call: Call, tree: Tree, wanted: _Wanted, page: Page) -> Iterator[str]:
    # fd would enter what a walk leaves alone: every depth, and what a .gitignore outside a
    # repository excludes.
    prunes_alike = wanted.any_depth and not tree.rules.has_stray_gitignore()
    if prunes_alike and tree.worth_proposing():
        program = usable(call, ("fd", "fdfind"), "fd", _OLDEST_FD)
        if program:
            with suppress(Unusable):
                return _by_fd(call, program, tree, wanted, page)
    return tree.walk()


def _by_fd(call: Call, program: str, tree: Tree, wanted: _Wanted, page: Page) -> Iterator[str]:
    """Have fd propose the entries whose names could match, and show the ignore files it obeyed."""
    ignore_names = tree.sources.file_names
    names = [segments[-1] for segments in wanted.glob.alternatives] + list(map(list, ignore_names))
    regex = "|".join(sorted({_loose_regex(name, wanted.ignore_case) for name in names}))
    argv = [program, "--hidden", "--print0", "--show-errors", "--color=never"]
    argv.append("--ignore-case" if wanted.ignore_case else "--case-sensitive")
    argv += [f"--exclude={glob}" for glob in tree.exclusions()]
    with Run(call, [*argv, "--", f"(?s-u)^(?:{regex})$", "."], tree.root) as run:
        found = run.paths(page.most_proposed_bytes())
        failed = run.complaints(fine=(0,))
    endings = tuple(map(os.fsencode, ignore_names))
    tree.check_ignore_files([os.fsdecode(path) for path in found if path.endswith(endings)])
    return tree.sift(found, failed)


def _loose_regex(name: Segment, ignore_case: bool) -> str:
    """A regex over bytes that matches at least what the segment does."""
    return "".join(_loose_token(token, ignore_case) for token in name)


def _loose_token(token: str, ignore_case: bool) -> str:
    if token == STAR:
        return ".*"
    if len(token) > 1 or not token.isascii():
        return ".{1,4}"
    if ignore_case and token in "iks":  # each has a form outside ASCII
        return f"(?:{token}|[\\x80-\\xff]{{2,3}})"
    return spelled(ord(token))
