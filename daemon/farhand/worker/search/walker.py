"""Which paths a search covers, and in what order.

Paths are relative to the root, a directory's ends in a slash, and they come in the order of their
bytes.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator

from farhand.worker.calls.call import Call

from .ignore_loader import IgnoreLoader
from .ignore_rules import Rules
from .policy_filter import PolicyFilter
from .skipped import Skipped
from .tree_reader import tree_reader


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


class Walker:
    def __init__(
        self, call: Call, policy: PolicyFilter, selection: Selection, skipped: Skipped
    ) -> None:
        self._call = call
        self._policy = policy
        self._selection = selection
        self._reader = tree_reader(call)
        self._root = policy.root
        self.ignore_files = IgnoreLoader(call, self._reader, for_find=selection.for_find)
        self._root_rules = self.ignore_files.rules_at_root(self._root)
        self._skipped = skipped

    def walk_among(self, files: list[str], unknown: list[str]) -> list[str]:
        """What `walk` gives of these paths, without listing their directories.

        Those in `unknown` may be directories.
        """
        self._reader.assume_only(self._root, files, unknown, self.ignore_files.names)
        found = list(self.walk())
        self._reader.forget_listings()
        return found

    def walk(self) -> Iterator[str]:
        stack = [self._visit("", self._root_rules)]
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
                        self._skipped.add(path, error.strerror or str(error))
            else:
                stack.pop()

    def _visit(self, prefix: str, rules: Rules) -> tuple[Iterator[str], Rules]:
        """The paths that count in one directory, in order, and the ignore rules there."""
        self._call.check()
        selection, directory = self._selection, self._root + prefix
        files, directories, others = self._reader.listing(directory)
        if prefix:
            present = self.ignore_files.names.intersection(files + directories + others)
            rules = self.ignore_files.rules_within(rules, directory, present)
        names = files + others if selection.for_find else files
        names = selection.pick(prefix, self._visible(prefix, names))
        if not selection.overrides_ignore:
            names = rules.keep(directory, names, are_directories=False)
        if directories:
            kept = rules.keep(directory, self._visible(prefix, directories), are_directories=True)
            entered = (directory + name for name in kept if selection.enters(f"{prefix}{name}/"))
            self._reader.prefetch_trees(entered, self.ignore_files.file_names)
            names = names + [name + "/" for name in kept]
        names.sort(key=None if "".join(names).isascii() else os.fsencode)
        return map(prefix.__add__, names), rules

    def _visible(self, prefix: str, names: list[str]) -> list[str]:
        if ".git" in names:
            names = [name for name in names if name != ".git"]
        return self._policy.keep(prefix, names)
