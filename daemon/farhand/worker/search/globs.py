"""Globs: parsed once, then written as regular expressions that cannot backtrack without bound."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import List

from farhand.protocol.errors import FarhandError

from .cursor import Cursor
from .ranges import POSIX_CLASSES, Ranges, class_body, spelled

Segment = List[str]

MAX_CHARACTERS = 4096
MAX_ALTERNATIVES = 1024
_MAX_EXPANDED_TOKENS = 65_536
_MAX_NESTING = 32
_POSIX_CLASS = re.compile(r"\[:([a-z]+):\]")

# A token is one literal character, or something longer: STAR, or a regex for one character.
STAR = "[^/]*"
_ANY = "[^/]"
GLOBSTAR = [STAR, STAR]


class Glob:
    """`alternatives` has the braces multiplied out, each as the segments between its slashes."""

    def __init__(self, text: str, *, braces: bool = True) -> None:
        self.directories_only = text.endswith("/")
        self.anchored = "/" in text.rstrip("/")
        expanded = _Parser(text.strip("/"), braces).parse()
        self.alternatives = [_segments(tokens) for tokens in expanded]

    def regex(self, groups: Iterator[int] | None = None) -> str:
        """For `fullmatch` with DOTALL. Globs that share one regex must share `groups`."""
        groups = groups or count()
        return "|".join(_path_regex(segments, groups) for segments in self.alternatives)


def without_dot(text: str) -> str:
    """`./x` means `x` at the top, and is written for `Glob` as `/x`. The top itself is no glob."""
    return "" if re.fullmatch(r"\./*", text) else re.sub(r"^(\./+)+", "/", text)


def search_glob(text: str) -> Glob:
    """A glob that a caller gave. It is refused if it can match no path beneath a directory."""
    glob = Glob(text)
    if all(map(_is_impossible, glob.alternatives)):
        reason = "no path has an empty, . or .. segment; give the directory to search as the path"
        raise invalid_glob(text, reason)
    return glob


def _is_impossible(segments: list[Segment]) -> bool:
    return any("".join(segment) in ("", ".", "..") for segment in segments)


def invalid_glob(text: str, reason: str) -> FarhandError:
    return FarhandError("invalid_request", f"invalid glob {text[:200]!r}: {reason}")


def is_literal(tokens: Iterable[str]) -> bool:
    return all(len(token) == 1 for token in tokens)


class _Parser(Cursor):
    def __init__(self, text: str, braces: bool) -> None:
        super().__init__(text)
        self._braces = braces

    def parse(self) -> list[list[str]]:
        if len(self._text) > MAX_CHARACTERS:
            raise self._error(f"it is longer than {MAX_CHARACTERS} characters")
        return self._sequence(0)

    def _error(self, reason: str) -> FarhandError:
        return invalid_glob(self._text, reason)

    def _sequence(self, depth: int) -> list[list[str]]:
        expanded: list[list[str]] = [[]]
        while self._peek() and not (depth and self._peek() in ",}"):
            char = self._take()
            if char == "{" and self._braces:
                choices = self._choices(depth + 1)
                self._limit(len(expanded) * len(choices))
                expanded = [start + choice for start in expanded for choice in choices]
            else:
                token = self._token(char)
                for tokens in expanded:
                    tokens.append(token)
        return expanded

    def _limit(self, alternatives: int) -> None:
        most = min(MAX_ALTERNATIVES, _MAX_EXPANDED_TOKENS // len(self._text))
        if alternatives > most:
            raise self._error(f"its braces give more than {most} alternatives")

    def _choices(self, depth: int) -> list[list[str]]:
        if depth > _MAX_NESTING:
            raise self._error(f"its braces nest more than {_MAX_NESTING} deep")
        choices = self._sequence(depth)
        while self._take("a { is never closed; write \\{ for the character") == ",":
            choices += self._sequence(depth)
            self._limit(len(choices))
        return choices

    def _token(self, char: str) -> str:
        if char == "\\":
            return self._take("it ends in a backslash")
        if char == "[":
            return self._class()
        return {"*": STAR, "?": _ANY}.get(char, char)

    def _class(self) -> str:
        negated = self._peek() in ("!", "^")
        self._at += negated
        ranges = self._members()
        while self._peek() != "]":
            ranges += self._members()
        self._at += 1
        return f"[^/{class_body(ranges)}]" if negated else f"(?!/)[{class_body(ranges)}]"

    def _members(self) -> Ranges:
        named = _POSIX_CLASS.match(self._text, self._at)
        if named and named[1] in POSIX_CLASSES:
            self._at = named.end()
            return list(POSIX_CLASSES[named[1]])
        low = high = self._member()
        if self._peek() == "-" and not self._text.startswith("-]", self._at):
            self._at += 1
            high = self._member()
        if high < low:
            raise self._error(f"the range {low}-{high} runs backwards")
        return [(ord(low), ord(high))]

    def _member(self) -> str:
        unclosed = "a [ is never closed; write \\[ for the character"
        char = self._take(unclosed)
        return self._take(unclosed) if char == "\\" else char


def _segments(tokens: list[str]) -> list[Segment]:
    segments: list[Segment] = [[]]
    for token in tokens:
        if token == "/":
            segments.append([])
        else:
            segments[-1].append(token)
    if segments[-1] == GLOBSTAR:
        segments.append([STAR])  # `a/**` is what lies beneath `a`, and not `a` itself
    return segments


def _path_regex(segments: list[Segment], groups: Iterator[int]) -> str:
    runs = [""]
    for segment in segments:
        if segment == GLOBSTAR:
            runs.append("")
        else:
            runs[-1] += segment_regex(segment, groups) + "/"
    runs[-1] = runs[-1][:-1]
    return _joined(runs, "(?:[^/]*/)*", groups)


def segment_regex(segment: Segment, groups: Iterator[int]) -> str:
    runs = [""]
    for token in segment:
        if token == STAR:
            runs.append("")
        else:
            runs[-1] += _token_regex(token)
    return _joined(runs, STAR, groups)


def _token_regex(token: str) -> str:
    return spelled(ord(token)) if len(token) == 1 else token


def _joined(runs: list[str], gap: str, groups: Iterator[int]) -> str:
    """Put `gap` between the runs. The earliest place is always right for a run in the middle.

    So it is never tried elsewhere: a lookahead and a reference to it act as an atomic group.
    """
    if len(runs) == 1:
        return runs[0]
    middle = (f"(?=(?P<g{n}>{gap}?{run}))(?P=g{n})" for run, n in zip(runs[1:-1], groups) if run)
    return runs[0] + "".join(middle) + gap + runs[-1]
