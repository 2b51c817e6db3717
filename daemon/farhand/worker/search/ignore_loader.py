"""Finding and reading the ignore files that apply to a directory."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache

from farhand.worker.calls.call import Call

from .globs import GLOBSTAR, Glob, Segment, is_literal
from .ignore_rules import NO_RULES, IgnoreFile, Layer, Rules, as_bytes
from .programs import ProgramFailed
from .tree_reader import TreeReader

_REPOSITORY_MARKS = (".git", ".jj")
_FILE_NAMES = (".rgignore", ".ignore", ".gitignore")
_EXCLUDES_SETTING = re.compile(r"(?im)^[ \t]*excludesfile[ \t]*=[ \t]*(?:\"(.*)\"|([^#;\r\n]*))")
_UNLIKELY_NAME = "\x01"  # only a rule for every name matches it
_CACHED_BYTES = 1 << 15
_parse_cached = lru_cache(maxsize=256)(IgnoreFile)


class IgnoreLoader:
    """The ignore files of one search. Directories are absolute and end in a slash."""

    def __init__(self, call: Call, reader: TreeReader) -> None:
        self._call = call
        self._reader = reader
        self.file_names = _FILE_NAMES
        self.names = frozenset((*self.file_names, *_REPOSITORY_MARKS))
        self.rg_may_differ = False  # whether rg may leave out more than the rules read so far
        # Whether rules that rg would obey at the root are set aside: git's, and the others.
        self._git_set_aside = self._others_set_aside = False
        self._home = call.machine.home
        self._config = call.machine.environment.get("XDG_CONFIG_HOME") or f"{self._home}/.config"
        self._git_settings = [f"{self._home}/.gitconfig", f"{self._config}/git/config"]
        self._git_global: str | None = None

    def rules_at_root(self, root: str, *, needs_repository: bool = True) -> Rules:
        """The rules in `root`, from its own ignore files and those of all that lies above.

        A directory that was named is searched, so rules that would ignore it whole are set aside.
        With `needs_repository`, a .gitignore counts only within one, as it does for git.
        """
        lineage = _lineage(root)
        present = self._reader.present(lineage, self.names)
        needed = [*self._git_settings, f"{self._config}/git/ignore"]
        for directory, names in zip(lineage, present):
            needed += [directory + name for name in self.file_names if name in names]
            if ".git" in names:
                needed.append(directory + ".git/info/exclude")
        self._reader.prefetch_files(needed)
        rules, parent = Rules(NO_RULES.ranks, in_repository=not needs_repository), ""
        for directory, names in zip(lineage, present):
            if not rules.keep(parent, [directory[len(parent) : -1]], are_directories=True):
                rules = self._set_aside(rules)
            if any(mark in names for mark in _REPOSITORY_MARKS):
                self._git_set_aside = False  # they end here for rg too
            rules, parent = self.rules_within(rules, directory, names), directory
        if self._ignores_all_in(root, rules):
            rules = self._set_aside(rules)
        for start, file in rules.layers:
            way = as_bytes(root)[start:].split("/")[:-1]
            # Several releases of rg misplace the anchor of a rule from above their root.
            self.rg_may_differ |= bool(way) and any(_anchored_beneath(g, way) for g in file.globs)
        return rules

    @property
    def some_set_aside(self) -> bool:
        return self._git_set_aside or self._others_set_aside

    def _set_aside(self, rules: Rules) -> Rules:
        own, plain, git, repository = rules.ranks
        self._git_set_aside |= bool(git or repository)
        self._others_set_aside |= bool(own or plain)
        return Rules(NO_RULES.ranks, rules.in_repository)

    def _ignores_all_in(self, directory: str, rules: Rules) -> bool:
        """As `*` or `logs/*` does, with no exception but for the likes of `.gitkeep`."""
        if rules.keep(directory, [_UNLIKELY_NAME], are_directories=False):
            return False
        files, directories, others = self._reader.listing(directory)
        kept = rules.keep(directory, files + others, are_directories=False)
        kept += rules.keep(directory, directories, are_directories=True)
        return all(name.startswith(".git") or name == ".keep" for name in kept)

    def look_for_special_files(self, root: str, closed: Collection[str]) -> Iterator[None]:
        """Raises `ProgramFailed` at an ignore file on which rg would hang, such as a FIFO.

        Yields after each directory. `closed` are relative paths to stay out of.
        """
        for directory in _lineage(root)[:-1]:
            self._refuse_special(directory, self.names)
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            with suppress(OSError):
                _, directories, others = self._reader.listing(root + prefix)
                self._refuse_special(root + prefix, self.names.intersection(directories + others))
                paths = (prefix + name for name in directories if name != ".git")
                waiting += [f"{path}/" for path in paths if path not in closed]
            yield

    def _refuse_special(self, directory: str, names: Collection[str]) -> None:
        for name in names:
            with suppress(OSError):
                path = directory + (".git/info/exclude" if name == ".git" else name)
                mode = self._call.system.stat(path).mode
                if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
                    raise ProgramFailed

    def rules_within(self, outer: Rules, directory: str, present: Collection[str]) -> Rules:
        """The rules in a directory that holds those of `names` that are `present`."""
        if not present:
            return outer
        own, plain, git, repository = outer.ranks
        in_repository = outer.in_repository
        if any(mark in present for mark in _REPOSITORY_MARKS):
            in_repository, git = True, ()
            repository = self._layer(directory, self._exclude_file(directory))
            repository += self._layer(directory, self._global_file())
        if ".rgignore" in present:
            own = self._layer(directory, directory + ".rgignore") + own
        if ".ignore" in present:
            plain = self._layer(directory, directory + ".ignore") + plain
        if ".gitignore" in present and in_repository:
            git = self._layer(directory, directory + ".gitignore") + git
        return Rules((own, plain, git, repository), in_repository)

    def _layer(self, directory: str, path: str) -> tuple[Layer, ...]:
        """The ignore file at `path` as rules for `directory`, if it has any."""
        call, content = self._call, self._reader.read(path)
        if not content:
            return ()
        if call.guard.restricts_reading and call.guard.hides(path, call.system.resolve(path)):
            # Obeying a denied file would reveal its content, but rg would obey it.
            self.rg_may_differ = True
            return ()
        file = _parse_cached(content) if len(content) <= _CACHED_BYTES else IgnoreFile(content)
        self.rg_may_differ |= file.rg_may_misread
        return ((len(as_bytes(directory)), file),) if file.globs else ()

    def _text(self, path: str) -> str:
        return os.fsdecode(self._reader.read(path)).replace("\0", "").strip()

    def _exclude_file(self, directory: str) -> str:
        """In a worktree or a submodule, `.git` is a file that says where the real one is."""
        git = directory + ".git"
        if not self._reader.read(f"{git}/info/exclude"):
            label, _, pointer = self._text(git).partition(" ")
            if label == "gitdir:":
                git = os.path.join(directory, pointer)
                git = os.path.join(git, self._text(f"{git}/commondir"))
        return os.path.join(git, "info/exclude")

    def _global_file(self) -> str:
        if self._git_global is None:
            self._git_global = f"{self._config}/git/ignore"
            for settings in reversed(self._git_settings):
                for quoted, bare in _EXCLUDES_SETTING.findall(self._text(settings)):
                    path = quoted or bare.strip()
                    path = path[2:] if path.startswith("~/") else path
                    self._git_global = os.path.join(self._home, path)
        return self._git_global


def paths_looked_for(root: str) -> list[str]:
    """Those that `rules_at_root` examines."""
    return [above + name for above in _lineage(root) for name in (*_FILE_NAMES, *_REPOSITORY_MARKS)]


def _lineage(directory: str) -> list[str]:
    """From `/` down to the directory itself."""
    return [directory[: at + 1] for at, char in enumerate(directory) if char == "/"]


def _anchored_beneath(glob: Glob, way: list[str]) -> bool:
    """Whether a rule could name a place at a fixed depth beneath the directories of `way`."""
    return glob.anchored and any(_follows(segments, way) for segments in glob.alternatives)


def _follows(segments: list[Segment], way: list[str]) -> bool:
    for index, (segment, name) in enumerate(zip(segments, way)):
        if segment == GLOBSTAR:
            return len(segments) - index > 2
        if is_literal(segment) and "".join(segment) != name:
            return False
    return len(segments) > len(way)
