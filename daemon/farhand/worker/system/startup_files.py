"""Which files a login depends on: the shells' own, and those that the user's files source.

The files are read, not run, so a name that only a command could work out is not found.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase

from .primitives import Stat, System

_MAX_FILES = 200
_MAX_FILE_BYTES = 1 << 18
_MAX_SPELLINGS = 50  # that one word may expand to
_MAX_WORD_CHARACTERS = 1000

# Each family's files. A login in one can hand over to another, so the user's are all watched.
_SYSTEM_FILES = """
    /etc/profile /etc/profile.d /etc/bash.bashrc /etc/bashrc /etc/zshenv /etc/zprofile /etc/zshrc
    /etc/zsh/zshenv /etc/zsh/zprofile /etc/zsh/zshrc /etc/csh.cshrc /etc/csh.login /etc/paths.d
    /etc/fish/config.fish /etc/fish/conf.d
"""
_USER_FILES = """
    ~/.{profile,bash_profile,bash_login,bashrc,kshrc,cshrc,tcshrc,login,zshenv} $ENV
    ${ZDOTDIR:-$HOME}/.{zshenv,zprofile,zshrc,zlogin}
    ${XDG_CONFIG_HOME:-$HOME/.config}/fish/{config.fish,fish_variables,functions,conf.d/*.fish}
"""
_WORD = r"""(?:[^\s;&|()<>"']|"[^"\n]*"|'[^'\n]*')+"""
_STATEMENT = re.compile(
    rf"(?<![^\s;&|({{\\])(?:(?:source|\.)[ \t]+(?P<sourced>{_WORD})"
    rf"|(?P<name>\w+)=(?P<value>{_WORD})|for (?P<each>\w+) in (?P<values>[^;\n]+))"
)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=]([^{}]*))?\})")
_BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")


def stamp_of(found: Stat | None) -> tuple[int, ...] | None:
    return found and (found.inode, found.size, found.mtime_ns, found.ctime_ns)


class Sources:
    """Follows the assignments in start-up files far enough to tell what they source."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._values = {name: [value] for name, value in variables.items()}

    def named_in(self, text: str) -> Iterator[str]:
        for line in text.replace("\\\n", " ").split("\n"):
            if len(line) > _MAX_WORD_CHARACTERS or line.lstrip().startswith("#"):
                continue
            for found in _STATEMENT.finditer(line):
                if found["sourced"]:
                    yield from self.expand(found["sourced"])
                elif found["name"]:
                    known = self._values.get(found["name"], [])  # the line may not be reached
                    values = dict.fromkeys([*self.expand(found["value"]), *known])
                    self._values[found["name"]] = [*values][:_MAX_SPELLINGS]
                else:
                    words = re.findall(_WORD, found["values"])
                    self._values[found["each"]] = [v for word in words for v in self.expand(word)]

    def expand(self, word: str) -> list[str]:
        """Everything that the word may stand for. Wildcards are left as they are."""
        pending, done = [re.sub("^~(?=/|$)", "$HOME", re.sub("[\"']", "", word))], []
        for _ in range(4 * _MAX_SPELLINGS):
            if not pending or len(word := pending.pop()) > _MAX_WORD_CHARACTERS:
                break
            if found := _VARIABLE.search(word):
                default = [] if found[3] is None else [found[3]]
                choices = (self._values.get(found[1] or found[2]) or default)[:_MAX_SPELLINGS]
            elif found := _BRACES.search(word):
                choices = found[1].split(",")
            else:
                done.append(word)
                continue
            pending += [word[: found.start()] + each + word[found.end() :] for each in choices]
        return done


def survey(system: System) -> dict[str, tuple[int, ...] | None]:
    """Each file's stamp, which is None if the file does not exist yet."""
    sources = Sources({**system.environ, "HOME": system.home})
    stamps: dict[str, tuple[int, ...] | None] = {}
    unread = _SYSTEM_FILES.split()
    # Twice, since ~/.zshenv can say where the other files are.
    for _ in range(2):
        names = unread + [path for word in _USER_FILES.split() for path in sources.expand(word)]
        while paths := [path for path in _paths(system, names) if path not in stamps]:
            paths, names = paths[: _MAX_FILES - len(stamps)], []
            for path, found in zip(paths, system.stat_each(paths)):
                stamps[path] = stamp_of(found)
                with suppress(OSError):
                    if found and stat.S_ISLNK(found.mode):
                        names.append(system.resolve(path))
                    elif found and stat.S_ISREG(found.mode) and path not in unread:
                        text = os.fsdecode(system.read_file(path, _MAX_FILE_BYTES))
                        names += sources.named_in(text)
    return stamps


def _paths(system: System, names: list[str]) -> list[str]:
    """A pattern stands for its matches, and for its directory, where more may appear."""
    paths = []
    for name in [*dict.fromkeys(names)][:_MAX_FILES]:
        directory, pattern = os.path.split(os.path.join(system.login_directory, name))
        if "\0" in name or not pattern or directory.startswith(("/dev", "/proc")):
            continue
        if "*" not in pattern:
            paths.append(os.path.join(directory, pattern))
            continue
        if directory != system.home:  # which changes all the time
            paths.append(directory)
        with suppress(OSError):
            entries = (entry for entry, _ in system.entries(directory))
            paths += [f"{directory}/{entry}" for entry in entries if fnmatchcase(entry, pattern)]
    return [*dict.fromkeys(paths)]
