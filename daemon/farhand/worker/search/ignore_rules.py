"""Ignore files: what one says, and how those of nested directories combine."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from itertools import count, groupby
from typing import Tuple

from farhand.protocol.errors import FarhandError

from .file_text import as_utf8
from .globs import STAR, Glob, is_literal

Layer = Tuple[int, "IgnoreFile"]  # with the length of the path of its directory

_LONGEST_USUAL_LINE = 500
_MAX_LINES_WITH_BRACES = 16  # each can multiply into a large regex
# Syntax that some versions of rg refuse, or read otherwise than git does.
_RISKY_SYNTAX = re.compile(
    r"\[[^\]]*(?:\[:|\\|$)|\{[^}]*(?:\{|$)|[{,][,}]|^[^{]*\}|\*\*\*|\\ +$|\t$"
)


def as_bytes(path: str) -> str:
    """One character for each byte, which is what git matches."""
    return path if path.isascii() else os.fsencode(path).decode("latin-1")


class GlobSet:
    """Many globs tried at once. Most are plain names or endings, which need no regex."""

    def __init__(self, globs: Iterable[Glob]) -> None:
        self._names: set[str] = set()
        self._paths: set[str] = set()
        endings: list[str] = []
        regexes: tuple[list[str], list[str]] = ([], [])
        groups = count()
        for glob in globs:
            only = glob.alternatives[0] if len(glob.alternatives) == 1 else None
            if only and all(map(is_literal, only)):
                (self._paths if glob.anchored else self._names).add("/".join(map("".join, only)))
            elif only and not glob.anchored and only[0][0] == STAR and is_literal(only[0][1:]):
                endings.append("".join(only[0][1:]))
            else:
                regexes[glob.anchored].append(glob.regex(groups))
        self._endings = tuple(endings)
        self._by_name, self._by_path = (
            re.compile("|".join(parts), re.DOTALL).fullmatch if parts else None for parts in regexes
        )

    def matches(self, path: str, name: str) -> bool:
        return bool(
            name in self._names
            or name.endswith(self._endings)
            or path in self._paths
            or (self._by_name and self._by_name(name))
            or (self._by_path and self._by_path(path))
        )


class IgnoreFile:
    def __init__(self, content: bytes) -> None:
        text = b"".join(as_utf8([content])).decode("latin-1")
        lines = [line for line in map(_trimmed, text.split("\n")) if line and line[0] != "#"]
        many_braces = sum("{" in line for line in lines) > _MAX_LINES_WITH_BRACES
        rules = [(line[0] != "!", glob) for line in lines for glob in _parsed(line, many_braces)]
        self.globs = [glob for _, glob in rules]
        # The last rule that matches decides, so the last run comes first.
        self._runs: list[tuple[bool, tuple[GlobSet, GlobSet]]] = []
        for ignores, run in groupby(reversed(rules), lambda rule: rule[0]):
            globs = [glob for _, glob in run]
            for_files = GlobSet(glob for glob in globs if not glob.directories_only)
            self._runs.append((ignores, (for_files, GlobSet(globs))))
        # Whether rg might leave out something that this file lets in.
        self.rg_may_misread = (
            many_braces
            or any(map(_is_risky, lines))
            or (any(line[0] == "!" for line in lines) and not _is_plain_utf8(content))
        )

    def verdict(self, path: str, name: str, is_directory: bool) -> bool | None:
        """True to ignore, False to keep, None if no rule matches."""
        for ignores, sets in self._runs:
            if sets[is_directory].matches(path, name):
                return ignores
        return None


def _is_risky(line: str) -> bool:
    return len(line) > _LONGEST_USUAL_LINE or bool(_RISKY_SYNTAX.search(line))


def _is_plain_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").lstrip("\ufeff").encode() == content


def _trimmed(line: str) -> str:
    line = line.rstrip("\r")
    bare = line.rstrip(" ")
    escaped = (len(bare) - len(bare.rstrip("\\"))) % 2
    return line[: len(bare) + escaped]


def _parsed(line: str, many_braces: bool) -> list[Glob]:
    """The line's glob. Like git, say nothing about a line that makes no sense."""
    for braces in (not many_braces, False):
        try:
            return [Glob(line[line[0] == "!" :], braces=braces)]
        except FarhandError:
            continue
    return []


class Rules:
    """All that applies in one directory. Each rank is a kind of ignore file, deepest first."""

    def __init__(self, ranks: tuple[tuple[Layer, ...], ...], in_repository: bool) -> None:
        self.ranks = ranks
        self.in_repository = in_repository
        self.layers = [layer for rank in ranks for layer in rank]

    def keep(self, directory: str, names: list[str], *, are_directories: bool) -> list[str]:
        """Those of `names` that are not ignored. `directory` is absolute and ends in a slash."""
        if not self.layers or not names:
            return names
        directory = as_bytes(directory)
        layers = [(directory[start:], file.verdict) for start, file in self.layers]
        kept = []
        for name in names:
            raw = as_bytes(name)
            for prefix, judge in layers:
                verdict = judge(prefix + raw, raw, are_directories)
                if verdict is not None:
                    break
            if not verdict:
                kept.append(name)
        return kept


NO_RULES = Rules(((), (), (), ()), False)
