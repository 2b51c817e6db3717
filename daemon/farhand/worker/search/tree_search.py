"""grep in a directory: which files to search, and what that leaves out."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call

from .globs import invalid_glob, search_glob, without_dot
from .ignore_rules import GlobSet
from .left_out import SMALL_TREE_ENTRIES, LeftOut
from .line_search import LineSearch
from .policy_filter import PolicyFilter
from .programs import ProgramFailed
from .ripgrep import exclusion_options, glob_options
from .scanner import Query
from .selection import Selection
from .skipped import Skipped
from .walker import Walker

if TYPE_CHECKING:
    from farhand.protocol import results

# rg's list of files is held in memory. If it is longer than this, the tree is walked instead, which
# with so many matches soon reaches a limit.
_SHORT_LIST_BYTES = 1 << 20
_LONG_LIST_BYTES = 16 << 20
# How much is read in all to learn which binary files are worth a mention.
_BINARY_BYTES = 256 << 20
_BINARY_BYTES_BESIDE_RESULTS = 32 << 20


class WantedFiles(Selection):
    only_regular_files = True

    def __init__(self, text: str, root: str, *, obeys_ignore_files: bool) -> None:
        self.text = text
        self._negated = text.startswith("!")
        text = text[self._negated :]
        if text.startswith(f"{root}/"):
            text = "." + text[len(root) :]
        text = without_dot(text)
        if text.endswith("/") and not self._negated:
            text = f"{text}**" if "/" in text[:-1] else f"**/{text}**"
        globs = [search_glob(text)] if text else []
        required = globs[0] if globs and not self._negated else None
        super().__init__(required, obeys_ignore_files=obeys_ignore_files)
        self.rg_options = glob_options(globs[0], self._negated) if globs else []
        self.rg_options += [] if self.names_git else ["--glob=!.git"]
        self._files = GlobSet(glob for glob in globs if not glob.directories_only)
        self._pruned = GlobSet(globs if self._negated else ())
        self._everything = not globs

    def pick(self, prefix: str, names: list[str]) -> list[str]:
        if self._everything:
            return names
        return [name for name in names if self._files.matches(prefix + name, name) != self._negated]

    def enters(self, directory: str) -> bool:
        path = directory[:-1]
        return not (self._negated and self._pruned.matches(path, path.rpartition("/")[2]))


class TreeSearch:
    def __init__(
        self,
        call: Call,
        search: LineSearch,
        policy: PolicyFilter,
        wanted: WantedFiles,
        skipped: Skipped,
    ) -> None:
        self._call = call
        self._search = search
        self._policy = policy
        self._wanted = wanted
        self._skipped = skipped
        self._listed_by_rg = False
        self._walker = Walker(call, policy, wanted, skipped)
        self._left_out = LeftOut(call, policy, wanted)
        # These are all the files only if the tree turns out to be small.
        self._first_files = list(self._walker.walk(self._left_out, SMALL_TREE_ENTRIES))

    def files(self, *, ends_early: bool) -> Iterable[str]:
        """The files to search: only those that match, if rg can be relied on to list them all."""
        walker, rg = self._walker, self._search.rg
        if rg and self._rg_may_walk():
            most_bytes = _SHORT_LIST_BYTES if ends_early else _LONG_LIST_BYTES
            with suppress(ProgramFailed):
                listed = rg.matching_files(self._rg_options(), most_bytes, self._diagnosis())
                files = walker.walk_among(*listed)
                if self._rg_may_walk():  # that walk has read more ignore files
                    self._listed_by_rg = True
                    return files
        return self._first_files if self._left_out.is_small_tree else walker.walk()

    def _rg_may_walk(self) -> bool:
        ignore_files, policy = self._walker.ignore_files, self._policy
        # rg would obey a denied ignore file. Under a seal the walker must see every name, so that
        # `hidden` does not depend on the pattern.
        denies_rules = any(path.endswith(ignore_files.file_names) for path in policy.hidden)
        return not (ignore_files.rg_may_differ or denies_rules or policy.sealed)

    def _rg_options(self) -> list[str]:
        options = self._wanted.rg_options + exclusion_options(self._policy.hidden)
        return options if self._rg_reads_ignore_files() else [*options, "--no-ignore"]

    def _rg_reads_ignore_files(self) -> bool:
        return self._wanted.obeys_ignore_files and not self._walker.ignore_files.some_set_aside

    def _diagnosis(self) -> Iterable[None]:
        if not self._rg_reads_ignore_files():
            return ()
        policy = self._policy
        return self._walker.ignore_files.look_for_special_files(policy.root, policy.hidden)

    @cached_property
    def _whole_walk(self) -> tuple[LeftOut, list[str]]:
        if self._left_out.is_small_tree:
            return self._left_out, self._first_files
        left_out = LeftOut(self._call, self._policy, self._wanted)
        return left_out, list(self._walker.walk(left_out))

    def files_rg_may_have_missed(self) -> list[str]:
        """For an empty answer. Only a whole walk meets every ignore file that rg may misread."""
        files = self._whole_walk[1]
        return files if self._listed_by_rg and not self._rg_may_walk() else []

    def left_out(self, query: Query, matched: Collection[str]) -> list[results.LeftOut]:
        """Call it once the search has run to its end. `matched` are files in the answer."""
        if not self._left_out.is_small_tree and matched and not self._wanted.names_a_file:
            return []
        left_out, files = self._whole_walk
        if query.skip_binary:
            binaries = self._binaries([path for path in files if path not in matched])
            room = _BINARY_BYTES_BESIDE_RESULTS if matched else _BINARY_BYTES
            left_out.binary = self._that_may_match(query, binaries, room)
        rows = left_out.rows(found_nothing=not matched)
        is_explained = matched or rows or self._policy.hidden or self._skipped
        if self._wanted.text and not is_explained and not any(map(self._policy.allows, files)):
            hint = "it is like *.py, *.{js,ts} or src/, and a / within it starts from there"
            reason = f"it chooses no file beneath {self._policy.root}; {hint}"
            raise invalid_glob(self._wanted.text, reason)
        return rows

    def _binaries(self, files: list[str]) -> list[str]:
        rg = self._search.rg
        quick_to_read = self._call.system.native and len(files) <= SMALL_TREE_ENTRIES
        if files and rg and self._rg_may_walk() and not quick_to_read:
            with suppress(ProgramFailed):
                others = rg.all_but_binaries(self._rg_options(), self._diagnosis())
                return [path for path in files if path not in others and self._policy.allows(path)]
        return self._search.binaries(list(filter(self._policy.allows, files)))

    def _that_may_match(self, query: Query, binaries: list[str], room: int) -> list[str]:
        """Those that match, and then those that do not fit in `room` bytes."""
        if not binaries:
            return []
        searched, unsearched = [], []
        stats = self._call.system.stat_each([self._policy.root + path for path in binaries])
        for path, found in zip(binaries, stats):
            if found and found.size <= room:
                searched.append(path)
                room -= found.size
            elif found:
                unsearched.append(path)
        as_text = Query(query.pattern, 0, cut=True, skip_binary=False)
        with LineSearch(self._call, as_text, self._policy, self._skipped) as search:
            return [*search.matching_files(searched), *unsearched]
