"""What the shell would make of a word, short of matching its wildcards against files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from itertools import islice, product

from farhand.worker.contract.shell_syntax import PLAIN, QUOTED, Piece

# No path has a NUL in it, so one marks a wildcard, brace or comma that was quoted.
_QUOTE = "\0"
UNKNOWN = "\ufffd"  # stands for text that only running the command can tell
_MAX_VALUES = 64  # of one word
_MAX_CHARACTERS = 100_000
_MAX_BRACED_CHARACTERS = 1024
_MAX_STARS = 3  # before Python 3.9, each one multiplies the time that a match can take
_SPECIAL = re.compile(r"[*?[{},]")
_WILDCARD = re.compile(r"(?<!\0)[*?[]")
_BRACES = re.compile(r"(?<!\0)\{([^{},\0]*,[^{}\0]*)\}")
_TILDE = re.compile(r"(\w+=)?~(\+|[\w.-]*)(?=/|\Z)")


def quote(text: str) -> str:
    return _SPECIAL.sub(lambda match: _QUOTE + match[0], text)


def unquote(word: str) -> str:
    return word.replace(_QUOTE, "")


def has_wildcard(word: str) -> bool:
    return bool(_WILDCARD.search(word))


def expand(word: list[Piece], variables: Mapping[str, list[str]]) -> list[str]:
    """Each value that the word can have. A loop's variable has several, and so do braces."""
    choices: list[list[str]] = []
    size = 0
    for kind, text in word:
        if kind == QUOTED:
            values = [quote(text[:_MAX_CHARACTERS])]
        elif kind != PLAIN:
            values = variables.get(text) or [UNKNOWN]
        elif not choices and (tilde := _TILDE.match(text)):
            name = {"": "HOME", "+": "PWD"}.get(tilde[2], f"~{tilde[2]}")
            homes = variables.get(name) or [UNKNOWN]
            values = [(tilde[1] or "") + home + text[tilde.end() :] for home in homes]
        else:
            values = [text]
        size += sum(map(len, values))
        if choices and size > _MAX_CHARACTERS:  # `a=$a$a`, repeated, doubles each time
            break
        choices.append(values)
    pending = ["".join(parts) for parts in islice(product(*choices), _MAX_VALUES)]
    done: list[str] = []
    while pending and len(done) < _MAX_VALUES:
        text = pending.pop(0)
        if len(text) <= _MAX_BRACED_CHARACTERS and (braces := _BRACES.search(text)):
            before, after = text[: braces.start()], text[braces.end() :]
            pending[:0] = [before + part + after for part in braces[1].split(",")[:_MAX_VALUES]]
        else:
            done.append(text)
    return done


def may_match(pattern: str, name: str) -> bool:
    """Whether one name in a path, which can have wildcards, stands for `name`."""
    if not has_wildcard(pattern):
        return unquote(pattern) == name
    if name.startswith(".") and not pattern.startswith("."):
        return False
    pattern = re.sub(r"\0(.)", r"[\1]", pattern).replace("[^", "[!")
    if pattern.count("*") > _MAX_STARS:
        pattern = pattern[: pattern.index("*")] + pattern[pattern.rindex("*") :]
    try:
        return fnmatchcase(name, pattern)
    except re.error:  # before Python 3.10, for a range such as [z-a]
        return False
