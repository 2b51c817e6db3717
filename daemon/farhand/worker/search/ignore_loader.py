"""Finding and reading the ignore files that apply to a directory."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from functools import lru_cache

from farhand.worker.calls.call import Call

from .globs import GLOBSTAR, Glob, Segment, is_literal
from .ignore_rules import IgnoreFile, Layer, Rules, as_bytes
from .tree_reader import TreeReader

_REPOSITORY_MARKS = (".git", ".jj")
_EXCLUDES_SETTING = re.compile(r"(?im)^[ \t]*excludesfile[ \t]*=[ \t]*(?:\"(.*)\"|([^#;\r\n]*))")
_CACHED_BYTES = 1 << 15
_parse_cached = lru_cache(maxsize=256)(IgnoreFile)


class IgnoreLoader:
    """The ignore files of one search. Directories are absolute and end in a slash."""

    def __init__(self, call: Call, reader: TreeReader, *, for_find: bool) -> None:
        self._call = call
        self._reader = reader
        self._for_find = for_find
        self.file_names = (".fdignore" if for_find else ".rgignore", ".ignore", ".gitignore")
        self.names = frozenset((*self.file_names, *_REPOSITORY_MARKS))
        self.rg_may_differ = False  # whether rg may leave out more than the rules read so far
        self._home = call.machine.home
        self._config = call.machine.environment.get("XDG_CONFIG_HOME") or f"{self._home}/.config"
        self._git_settings = [f"{self._home}/.gitconfig", f"{self._config}/git/config"]
        self._git_global: str | None = None

    def rules_at_root(self, root: str) -> Rules:
        """The rules in `root`, from its own ignore files and those of all that lies above."""
        lineage = [root[: at + 1] for at, char in enumerate(root) if char == "/"]
        present = self._reader.present(lineage, self.names)
        personal = f"{self._config}/fd/ignore"
        needed = [*self._git_settings, f"{self._config}/git/ignore", personal]
        for directory, names in zip(lineage, present):
            needed += [directory + name for name in self.file_names if name in names]
            if ".git" in names:
                needed.append(directory + ".git/info/exclude")
        self._reader.prefetch_files(needed)
        last = self._layer(root, personal) if self._for_find else ()
        rules = Rules(((), (), (), (), last), False)
        for directory, names in zip(lineage, present):
            rules = self.rules_within(rules, directory, names)
        for start, file in rules.layers:
            way = as_bytes(root)[start:].split("/")[:-1]
            # Several releases of rg misplace the anchor of a rule from above their root.
            self.rg_may_differ |= bool(way) and any(_anchored_beneath(g, way) for g in file.globs)
        return rules

    def rules_within(self, outer: Rules, directory: str, present: Collection[str]) -> Rules:
        """The rules in a directory that holds those of `names` that are `present`."""
        if not present:
            return outer
        own, plain, git, repository, personal = outer.ranks
        in_repository = outer.in_repository
        if any(mark in present for mark in _REPOSITORY_MARKS):
            in_repository, git = True, ()
            repository = self._layer(directory, self._exclude_file(directory))
            repository += self._layer(directory, self._global_file())
        own_name = self.file_names[0]
        if own_name in present:
            own = self._layer(directory, directory + own_name) + own
        if ".ignore" in present:
            plain = self._layer(directory, directory + ".ignore") + plain
        if ".gitignore" in present and (in_repository or self._for_find):
            git = self._layer(directory, directory + ".gitignore") + git
        return Rules((own, plain, git, repository, personal), in_repository)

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
