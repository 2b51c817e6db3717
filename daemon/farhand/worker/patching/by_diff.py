"""A patch that is given as a unified diff."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call
from farhand.worker.calls.paths import Location
from farhand.worker.calls.problems import Problems
from farhand.worker.commit.mutation import umask_of
from farhand.worker.contract.diff_parser import LINK, FileDiff
from farhand.worker.contract.files import ancestors, folded
from farhand.worker.system.primitives import kind_of
from farhand.worker.text.hunks import apply_diff

from .tree import Entry, Tree


def locate_names(call: Call, top: Location, names: Mapping[str, bool]) -> dict[str, str]:
    """The path of each name beneath `top`. No link is followed, so none leads out of it."""
    problems, reals = Problems(), {}
    plain = [f"{top.real.rstrip('/')}/{name}" for name in names]
    for path in plain:
        call.guard.require_answering(path)
    for name, path, resolved in zip(names, plain, call.system.resolve_each(plain)):
        # The filesystem may ignore case, but a link may also lead to a name in another case.
        respelled = resolved != path and folded(resolved) == folded(path)
        reals[name] = resolved if respelled and not _has_link(call, top.real, name) else path
        with problems.about(name):
            call.guard.check(f"{top.path.rstrip('/')}/{name}", reals[name], write=names[name])
    problems.raise_any()
    return reals


def _has_link(call: Call, top: str, name: str) -> bool:
    found = call.system.stat_each([f"{top}/{above}" for above in ancestors(name) if above])
    return any(each is not None and kind_of(each.mode) == "symlink" for each in found)


def apply_diffs(
    call: Call, tree: Tree, diffs: Sequence[FileDiff], reals: Mapping[str, str]
) -> None:
    for _, commit in groupby(diffs, lambda diff: diff.commit):
        _Commit(call, tree, list(commit), reals).apply()


class _Commit:
    """git lists a commit's files by name, so one may take a name that a later one gives up."""

    def __init__(
        self, call: Call, tree: Tree, diffs: Sequence[FileDiff], reals: Mapping[str, str]
    ) -> None:
        self._call = call
        self._tree = tree
        self._diffs = diffs
        self._reals = reals
        # A copy is made of its source as it was before the commit.
        self._originals = {d.old: tree.entries[reals[d.old]] for d in diffs if d.old and d.is_copy}
        self._leaving = Counter(d.old for d in diffs if d.old != d.new and not d.is_copy)
        self._displaced: dict[str, Entry | None] = {}  # by the name that it has yet to leave

    def apply(self) -> None:
        problems = self._tree.problems
        for diff in self._diffs:
            self._call.check()
            if diff.old not in problems and diff.new not in problems:
                with problems.about(diff.old or diff.new or ""):
                    self._apply(diff)

    def _apply(self, diff: FileDiff) -> None:
        tree, label = self._tree, diff.old or diff.new or ""
        is_new = diff.old is None or (diff.may_create and not tree.entries[self._reals[label]])
        entry = self._new_entry(diff) if is_new else self._old_entry(label, diff)
        if diff.hunks or diff.binary or diff.new is None:
            content, notes = apply_diff(entry.read(label), diff, label, self._call.check)
            entry = entry._replace(content=content)
            tree.notes += notes
        if diff.new is None:
            if entry.content:
                raise FarhandError("no_match", f"{label} has more than the diff would delete")
            return
        if not is_new and entry.kind == "file" and diff.new_mode not in (None, diff.old_mode):
            entry = entry._replace(mode=self._mode_for(diff, entry.current_mode))
        real = self._reals[diff.new]
        if diff.new != diff.old:
            if self._leaving[diff.new] and diff.new not in self._displaced and tree.entries[real]:
                self._displaced[diff.new] = tree.entries[real]
            else:
                tree.require_free(real)
        tree.put(real, entry)

    def _new_entry(self, diff: FileDiff) -> Entry:
        if diff.new_mode == LINK:
            return Entry("symlink", None, b"")
        replaced = self._tree.present[self._reals[diff.new or ""]]
        mode = self._mode_for(diff, replaced.mode if replaced.kind == "file" else None)
        return Entry("file", None, b"", mode)

    def _old_entry(self, name: str, diff: FileDiff) -> Entry:
        """What the diff starts from. It is taken from its place if it is renamed or deleted."""
        tree, real = self._tree, self._reals[name]
        entry = tree.entries[real]
        if diff.is_copy:
            entry = self._originals[name] or entry
        elif diff.new != name:
            self._leaving[name] -= 1
            if name in self._displaced:
                entry = self._displaced.pop(name)
            else:
                tree.entries[real] = None
        entry = tree.require(real, entry)
        mode = diff.old_mode or diff.new_mode
        if mode is None and entry.kind == "symlink":  # Only its target shows that a link is meant.
            mode = LINK if all(hunk.old == entry.read(name) for hunk in diff.hunks) else None
        if (mode == LINK) != (entry.kind == "symlink"):
            have, want = ("a symbolic link", "a file")[:: -1 if mode == LINK else 1]
            raise FarhandError("wrong_type", f"{name} is {have}, but the diff is for {want}")
        if not diff.is_copy:
            return entry
        sealed = self._call.guard.sealed_content(real, real) if entry.kind == "file" else None
        content = entry.read(name) if sealed is None else sealed
        return Entry(entry.kind, None, content, entry.current_mode)

    def _mode_for(self, diff: FileDiff, mode: int | None) -> int | None:
        """git's modes say only whether a file can be executed, so all else about `mode` stays."""
        if not (diff.new_mode or 0) & 0o100:
            return None if mode is None else mode & ~0o111
        if mode is None:
            return 0o777 & ~umask_of(self._call)
        return mode | 0o100 | (mode & 0o044) >> 2
