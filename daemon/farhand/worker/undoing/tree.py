"""What a directory holds now, as a checkpoint sees it."""

from __future__ import annotations

import os
from collections.abc import Collection

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call
from farhand.worker.contract.files import TEMPORARY_PREFIX
from farhand.worker.contract.limits import CHECKPOINT_NAMES, HISTORY_FILE_BYTES
from farhand.worker.history import states
from farhand.worker.history.exclusions import is_hidden, unreadable, why_excluded
from farhand.worker.history.states import UNKNOWN, State
from farhand.worker.history.store import Store
from farhand.worker.search.ignore_loader import IgnoreLoader
from farhand.worker.search.ignore_rules import Rules
from farhand.worker.search.tree_reader import TreeReader

from .checkpoints import HIDDEN, IGNORED, Entry, Listing

_VERSION_CONTROL = frozenset((".git", ".jj", ".hg", ".svn"))
WAY_ON = "name a directory within it, or list what need not be kept in .gitignore or .ignore"


class Tree:
    def __init__(self, call: Call, store: Store, top: str) -> None:
        self._call = call
        self._store = store
        self._top = top
        self._own_files = os.path.dirname(os.path.dirname(store.root))
        self._ignore_files = IgnoreLoader(call, TreeReader(call))
        self._names = 0
        self._direct: set[str] = set()

    def list(
        self, directory: str, outer: Rules | None, always: Collection[str] = ()
    ) -> tuple[Listing, Rules]:
        """`outer` are the ignore rules of its parent, or None at the top. Raises OSError.

        The names in `always` count even if a rule ignores them.
        """
        self._call.check()
        slashed = os.path.join(directory, "")
        with os.scandir(directory) as entries:
            is_directory = {
                entry.name: entry.is_dir(follow_symlinks=False)
                for entry in entries
                if not entry.name.startswith(TEMPORARY_PREFIX)
            }
        self._count(len(is_directory))
        if outer is None:
            rules = self._ignore_files.rules_at_root(slashed, needs_repository=False)
        else:
            present = self._ignore_files.names.intersection(is_directory)
            rules = self._ignore_files.rules_within(outer, slashed, present)
        counted = set(always)
        for kind in (True, False):
            names = [name for name, its in is_directory.items() if its is kind]
            counted.update(rules.keep(slashed, names, are_directories=kind))
        counted -= _VERSION_CONTROL
        listing = {
            name: self._entry(slashed + name, name in counted, is_directory[name])
            for name in is_directory
        }
        return listing, rules

    def _count(self, names: int) -> None:
        self._names += names
        if self._names > CHECKPOINT_NAMES:
            raise FarhandError(
                "too_large",
                f"{self._top} holds more than the {CHECKPOINT_NAMES:,} names that a checkpoint can "
                f"cover; {WAY_ON}",
            )

    def _entry(self, real: str, counted: bool, is_directory: bool) -> Entry:
        call = self._call
        if is_hidden(call, real):
            return Entry(UNKNOWN, HIDDEN)
        if not counted or real == self._own_files:
            return Entry(State("directory" if is_directory else "file"), IGNORED)
        try:
            state = states.look_at(call.system, real, self._direct)
        except OSError as error:
            return Entry(UNKNOWN, unreadable(error))
        if state.kind == "other":
            return Entry(state, "it is a special file")
        if state.size > HISTORY_FILE_BYTES:
            return Entry(state, f"it is larger than {HISTORY_FILE_BYTES >> 20} MiB")
        return Entry(state, why_excluded(call, self._store, real))


def shown(real: str, entry: Entry, top: str) -> str:
    """The name of something that is ignored, for a message."""
    return os.path.relpath(real, top) + "/" * (entry.state.kind == "directory")
