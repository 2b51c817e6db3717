"""Refusing a command that names a guarded path.

This is a best effort against mistakes. A shell can spell a path in more ways than can be seen
without running it.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase

from .guard import DENY, refuse
from .paths import absolute
from .system import kind_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .call import Call

_MAX_WORDS = 5000
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}|(?<![^\s=:<>(])~(?![^/\s;])")
_SEPARATOR = re.compile(r"[;|\n()`]|(?<!>)&")
_WORD = re.compile(r"(>[>|&]?\s*)?([^\s<>=,:]+)")
_READERS = re.compile(
    r"[.[]|cat|cd|cmp|df|diff|du|echo|e?grep|file|head|less|ls|more|printf|readlink|realpath|rg"
    r"|\w+sum|stat|tail|test|wc|(ba)?sh|python3?|node|source"
)


def screen_command(call: Call, command: str, cwd: str) -> None:
    home = call.machine.home
    text = _HOME.sub(lambda _: home, re.sub(r"""['"\\]""", "", command))
    denied = call.guard.named_paths(call, DENY)
    for path, rule in denied:
        # Splitting into words would miss a name that has a space in it.
        if path in text and re.search(rf"(?<![\w./-]){re.escape(path)}(?![\w.-])", text):
            refuse(call, rule, f"the command names {path}, which")
    for index, (word, may_write) in enumerate(dict.fromkeys(_words(text))):
        if index < _MAX_WORDS and not word.startswith("file://"):
            path = absolute(word, cwd, home, cwd)
            _screen_path(call, path, may_write)
            if re.search(r"[*?[]", word):
                for guarded, rule in denied:
                    if _may_expand_into(os.path.normpath(path), guarded):
                        refuse(call, rule, f"{word} can name {guarded}, which")


def _words(text: str) -> Iterator[tuple[str, bool]]:
    """Each word, and whether its command might change what it names."""
    for simple_command in _SEPARATOR.split(text):
        words = _WORD.findall(simple_command)
        reads = bool(words) and _READERS.fullmatch(os.path.basename(words[0][1]))
        for index, (redirection, word) in enumerate(words):
            if redirection or index or "/" in word:
                yield word, bool(redirection) or (index > 0 and not reads)


def _screen_path(call: Call, path: str, may_write: bool) -> None:
    real = os.path.normpath(path)
    if call.system.native:  # over sh, each word would cost a round trip
        with suppress(OSError):
            real = call.system.resolve(path)
    call.guard.check(call, path, real, write=may_write)
    if call.guard.restricts_reading and call.guard.is_sealed(call, path, real):
        found = call.system.find(real)
        if found is not None and kind_of(found.mode) == "file":
            call.guard.sealed_content(call, path, real)


def _may_expand_into(pattern: str, guarded: str) -> bool:
    parts, names = pattern.split("/"), guarded.split("/")
    return len(parts) >= len(names) and all(
        fnmatchcase(name, part) and (part.startswith(".") or not name.startswith("."))
        for part, name in zip(parts, names)
    )
