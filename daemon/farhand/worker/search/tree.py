"""Which paths a search covers, and in what order.

Paths are relative to the root, a directory's ends in a slash, and they come in the order of their
bytes. `walk` finds them itself. `sift` gets the same answer from what fd or rg has proposed.
"""

from __future__ import annotations

import os
import re
import stat
from abc import ABC, abstractmethod
from contextlib import suppress
from itertools import groupby, islice
from operator import itemgetter

from .disk import open_disk
from .programs import reason_for
from .sources import Sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from farhand.worker.calls.call import Call

    from .ignore import Rules
    from .screen import Screen

MAX_SKIPPED = 20
SMALL_TREE_ENTRIES = 400
_DIRECTORY_COST = 8  # in entries
_SIFT_DIRECTORIES = 256  # looked into at a time


class Selection(ABC):
    """What a search wants. `prefix` is the relative path of the directory that holds the names."""

    for_find: bool  # any kind of entry, and find's ignore files; else regular files, and grep's
    overrides_ignore = False  # whether the files that it picks count even if they are ignored

    @abstractmethod
    def pick(self, prefix: str, names: list[str]) -> list[str]:
        """Those wanted among names that are not directories."""

    @abstractmethod
    def enters(self, directory: str) -> bool: ...

    def lists(self, directory: str) -> bool:
        return False


class Tree:
    def __init__(self, call: Call, screen: Screen, selection: Selection) -> None:
        self._call = call
        self._screen = screen
        self._selection = selection
        self._disk = open_disk(call)
        self.root = screen.root
        self.sources = Sources(call, self._disk, for_find=selection.for_find)
        self.rules = self.sources.at(self.root)
        self.skipped = Skipped(screen)
        self.walked = False

    def worth_proposing(self) -> bool:
        """Whether fd or rg can be expected to leave out nothing that counts.

        They would obey a denied ignore file. And under a seal every name must be seen, so that
        `hidden` does not depend on the pattern.
        """
        denies_rules = any(path.endswith(self.sources.file_names) for path in self._screen.hidden)
        return not (
            self.sources.disputed or denies_rules or self._screen.sealed or self._is_small()
        )

    def _is_small(self) -> bool:
        """Whether a walk would be over before fd or rg had started."""
        if not self._call.system.native:
            return False
        directories, room = [self.root], SMALL_TREE_ENTRIES
        for directory in directories:
            with suppress(OSError), os.scandir(directory) as entries:
                for entry in entries:
                    room -= 1
                    if entry.name != ".git" and entry.is_dir(follow_symlinks=False):
                        directories.append(entry.path)
                        room -= _DIRECTORY_COST
                    if room < 0:
                        return False
        return room > 0

    def exclusions(self) -> list[str]:
        """Globs for what fd and rg should stay out of."""
        denied = (path for path in self._screen.hidden if path.isascii() and path.isprintable())
        return [".git", *("/" + re.sub(r"[^\w/]", r"\\\g<0>", path) for path in sorted(denied))]

    def check_ignore_files(self, paths: list[str]) -> None:
        """Read these now, so that `sift` knows from the start if one is disputed."""
        paths = [self.root + path for path in paths]
        self._disk.preload(paths)
        for path in paths:
            self._call.check()
            self.sources.load(path)

    def walk(self) -> Iterator[str]:
        self.walked = True
        stack = [self._visit("", self.rules)]
        while stack:
            paths, rules = stack[-1]
            for path in paths:
                if path[-1] != "/":
                    yield path
                    continue
                if self._selection.lists(path):
                    yield path
                if self._selection.enters(path):
                    try:
                        stack.append(self._visit(path, rules))
                        break
                    except OSError as error:
                        self.skipped.add(path, reason_for(error))
            else:
                stack.pop()

    def _visit(self, prefix: str, rules: Rules) -> tuple[Iterator[str], Rules]:
        self._call.check()
        directory = self.root + prefix
        files, directories, others = self._disk.listing(directory)
        if prefix:
            present = self.sources.names.intersection(files + directories + others)
            rules = self.sources.within(rules, directory, present)
        names = self._files(prefix, files + others if self._selection.for_find else files, rules)
        if directories:
            directories = self._directories(prefix, directories, rules)
            if not self._call.system.native:
                ahead = [name for name in directories if self._selection.enters(f"{prefix}{name}/")]
                self._disk.prelist(directory, ahead, self.sources.file_names)
            names = names + [name + "/" for name in directories]
        names.sort(key=None if "".join(names).isascii() else os.fsencode)
        return map(prefix.__add__, names), rules

    def _visible(self, prefix: str, names: list[str]) -> list[str]:
        if ".git" in names:
            names = [name for name in names if name != ".git"]
        screen = self._screen
        return screen.keep(prefix, names) if screen.hidden or screen.sealed else names

    def _files(self, prefix: str, names: list[str], rules: Rules) -> list[str]:
        names = self._selection.pick(prefix, self._visible(prefix, names))
        if self._selection.overrides_ignore:
            return names
        return rules.keep(self.root + prefix, names, False)

    def _directories(self, prefix: str, names: list[str], rules: Rules) -> list[str]:
        return rules.keep(self.root + prefix, self._visible(prefix, names), True)

    def sift(self, found: list[bytes], failed: dict[str, str]) -> Iterator[str]:
        """What `walk` would give, from a superset of it and the paths that could not be read."""
        self._note_failures(failed)
        found.sort()
        paths = os.fsdecode(b"\0".join(found)).split("\0") if found else []
        found.clear()
        last = ""
        for prefix, names, rules in self._groups(paths):
            if self.sources.disputed:
                break
            if not names[0]:  # the directory itself
                del names[0]
                if self._selection.lists(prefix):
                    last = prefix
                    yield last
            if rules is not None:
                for name in self._files(prefix, names, rules):
                    last = prefix + name
                    yield last
        if self.sources.disputed:
            sent = os.fsencode(last)
            yield from (path for path in self.walk() if os.fsencode(path) > sent)

    def _note_failures(self, failed: dict[str, str]) -> None:
        found = self._call.system.stat_each([self.root + path for path in failed]) if failed else []
        reasons = {
            path + "/" * bool(status and stat.S_ISDIR(status.mode)): reason
            for (path, reason), status in zip(failed.items(), found)
        }
        for prefix, names, rules in self._groups(sorted(reasons)):
            if rules is not None:
                itself = [] if names[0] else [names.pop(0)]
                for name in itself + self._files(prefix, names, rules):
                    self.skipped.add(prefix + name, reasons[prefix + name])

    def _groups(self, paths: Iterable[str]) -> Iterator[tuple[str, list[str], Rules | None]]:
        """Each run of names in a directory that a walk would see; with rules if it would enter."""
        split = groupby((path.rpartition("/") for path in paths), itemgetter(0))
        runs = ((parent and parent + "/", [row[2] for row in rows]) for parent, rows in split)
        known: dict[str, Rules | None] = {"": self.rules}
        while chunk := list(islice(runs, _SIFT_DIRECTORIES)):
            self._call.check()
            self._descend([prefix for prefix, _ in chunk], known)
            yield from (
                (prefix, names, known[prefix]) for prefix, names in chunk if prefix in known
            )

    def _descend(self, prefixes: list[str], known: dict[str, Rules | None]) -> None:
        """Add to `known` each directory on the way to these that a walk would see."""
        parents = {}
        for prefix in prefixes:
            while prefix not in known and prefix not in parents:
                parents[prefix] = prefix[: prefix.rfind("/", 0, -1) + 1]
                prefix = parents[prefix]
        ordered = sorted(parents)
        directories = [self.root + prefix for prefix in ordered]
        present = self._disk.present(directories, self.sources.names)
        self.sources.preload(directories, present)
        for prefix, directory, names in zip(ordered, directories, present):
            parent = parents[prefix]
            outer = known.get(parent)
            if outer is not None and self._directories(parent, [prefix[len(parent) : -1]], outer):
                enters = self._selection.enters(prefix)
                known[prefix] = self.sources.within(outer, directory, names) if enters else None


class Skipped:
    """The places that could not be searched."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._reasons: dict[bytes, str] = {}

    def add(self, path: str, reason: str) -> None:
        if self._screen.allows(path):
            self._reasons[os.fsencode(path)] = reason

    def fields(self, stopped_at: str | None) -> dict[str, Any]:
        """How far an engine looked past the last row is its own affair, and is left out."""
        end = None if stopped_at is None else os.fsencode(stopped_at)
        paths = sorted(path for path in self._reasons if end is None or path <= end)
        first = [{"path": os.fsdecode(p), "reason": self._reasons[p]} for p in paths[:MAX_SKIPPED]]
        return {"skipped": first, "skipped_count": len(paths)}
