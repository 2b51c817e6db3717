"""Refusing a command that names a guarded path.

This is a best effort against mistakes. A shell can spell a path in more ways than can be seen
without running it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice

from farhand.worker.calls.call import Call
from farhand.worker.contract.files import absolute
from farhand.worker.contract.rules import DENY, PRIVATE_FILES
from farhand.worker.policy.links import LinkResolver, Resolution
from farhand.worker.system.primitives import kind_of

_MAX_WORDS = 2000
_MAX_PATH_CHARACTERS = 1024
_MAX_RESOLVED_DEPTH = 32
_MAX_STARS = 3  # before Python 3.9, each one multiplies the time that a match can take
_READS, _WRITES, _REMOVES = range(3)
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}|(?<![^\s=:<>(])~(?![^/\s;])")
_SIMPLE_COMMAND = re.compile(r"(?:>[|&]|[^;|&\n()`])+")
_WORD = re.compile(r"(>[>|&]?\s*)?([^\s<>=,:]+)")
_PREAMBLE = re.compile(r"\s*(?:(?:sudo|env|time|nohup|exec|if|then|do|[!{]|\w+=\S*)\s+){0,20}")
_READERS = re.compile(
    r"[.[]|cat|cd|cmp|cut|df|diff|du|echo|e?grep|file|head|jq|less|ls|more|printf|readlink|realpath"
    r"|rg|\w+sum|stat|tail|test|wc|(ba)?sh|python3?|node|source"
)
_WRITERS = re.compile(r"ch(grp|mod|own)|cp|install|ln|mkdir|mv|rm|rmdir|sed|tee|touch|truncate")


def check_command(call: Call, command: str, cwd: str) -> None:
    home = call.machine.home
    text = _HOME.sub(lambda _: home, re.sub(r"""['"\\]""", "", command))
    denied = call.guard.named_paths(DENY)
    for path, _, rule in denied:
        # Splitting into words would miss a name that has a space in it.
        if rule.name != PRIVATE_FILES and path in text and _names(text, path):
            call.guard.refuse(rule, f"the command names {path}, which")
    uses = dict.fromkeys(islice(_uses(text, cwd, home), _MAX_WORDS))
    resolver = LinkResolver(call.system)
    followed = resolver.resolve(
        {path for path, _ in uses if path.count("/") <= _MAX_RESOLVED_DEPTH}
    )
    resolutions = {resolved.path: resolved for resolved in followed}
    for path, use in uses:
        call.check()
        _check_use(call, resolutions.get(path) or Resolution(path), use, resolver)
        if re.search(r"[*?[]", path):
            pattern = os.path.normpath(path).split("/")
            for guarded, _, rule in denied:
                if _may_expand_into(pattern, guarded.split("/")):
                    call.guard.refuse(rule, f"{path} can name {guarded}, which")


def _names(text: str, path: str) -> bool:
    return bool(re.search(rf"(?<![\w./-]){re.escape(path)}(?![\w.-])", text))


def _uses(text: str, cwd: str, home: str) -> Iterator[tuple[str, int]]:
    """Each word as a path, with what its command might do to it."""
    for simple_command in islice(_SIMPLE_COMMAND.finditer(text), _MAX_WORDS):
        start = _PREAMBLE.match(simple_command[0]).end()  # type: ignore[union-attr]
        before, words = (
            [match.groups() for match in islice(_WORD.finditer(part), _MAX_WORDS)]
            for part in (simple_command[0][:start], simple_command[0][start:])
        )
        program = os.path.basename(words[0][1]) if words else ""
        uses = [(word, _READS) for _, word in before if "/" in word]
        for index, (redirection, word) in enumerate(words):
            if redirection:
                uses.append((word, _WRITES))
            elif index and not word.startswith("-"):
                uses.append((word, _use(program, word, is_last=index == len(words) - 1)))
            elif "/" in word:
                uses.append((word, _READS))
        paths = [(absolute(word, cwd, home, cwd), use) for word, use in uses]
        paths = [(path, use) for path, use in paths if _could_be_a_path(path)]
        yield from paths
        if program == "cd" and paths:
            cwd = paths[-1][0]


def _could_be_a_path(text: str) -> bool:
    return len(text) <= _MAX_PATH_CHARACTERS and "\0" not in text


def _use(program: str, word: str, *, is_last: bool) -> int:
    if program in ("rm", "rmdir") or (program == "mv" and not is_last):
        return _REMOVES
    if _READERS.fullmatch(program) or (program == "cp" and not is_last):
        return _READS
    # To any other program a bare word is seldom a file, as with `git status`.
    return _WRITES if "/" in word or _WRITERS.fullmatch(program) else _READS


def _check_use(call: Call, resolved: Resolution, use: int, resolver: LinkResolver) -> None:
    guard, found = call.guard, resolver.seen.get(resolved.real)
    # Most words are not files at all, and no seal lists those.
    guard.check_resolved(resolved, write=use != _READS, unlisted=found is None)
    if use == _REMOVES:
        guard.check_tree(resolved.final_link or resolved.real)
    if found is not None and kind_of(found.mode) == "file":
        guard.sealed_content(resolved.path, resolved.real)


def _may_expand_into(pattern: list[str], names: list[str]) -> bool:
    return len(pattern) >= len(names) and all(map(_may_match, pattern, names))


def _may_match(part: str, name: str) -> bool:
    if part == name:
        return True
    if name.startswith(".") and not part.startswith("."):
        return False
    if part.count("*") > _MAX_STARS:
        part = part[: part.index("*")] + part[part.rindex("*") :]
    try:
        return fnmatchcase(name, part)
    except re.error:  # before Python 3.10, for a range such as [z-a]
        return False
