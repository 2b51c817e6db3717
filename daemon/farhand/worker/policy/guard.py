"""The policy's path rules, judged on the host, where links can be followed at no round trip."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.files import TEMPORARY_PREFIX, absolute, is_within
from farhand.worker.contract.limits import MAX_WHOLE_FILE_BYTES
from farhand.worker.contract.rules import (
    DENY,
    OWN_FILES,
    PRIVATE_FILES,
    READ_ONLY,
    SEALED,
    PathRule,
)
from farhand.worker.system.machine import Machine
from farhand.worker.system.primitives import Stat, System, identity_of, kind_of

from .links import LinkResolver, Resolution
from .lookups import RuleLookups
from .rule_index import Guarded, RuleIndex
from .seals import KnownSeals, SealBroken, Seals
from .stalled_links import stall_on_the_way

# A rule's own path may be a link. Examining a hundred of them on every call would cost more than
# the call, so the answer is kept this long.
_FRESH_SECONDS = 1.0
_STATES = {DENY: "is denied", READ_ONLY: "is read-only", SEALED: "is sealed"}


class RuleSet:
    """One client's rules, and what this worker has learnt about them. Many calls share it."""

    def __init__(self, rules: Sequence[PathRule] = ()) -> None:
        self.rules = [PathRule(*rule) for rule in rules]  # they arrive as plain lists
        self.kinds = {rule.access for rule in self.rules}
        self.denies = any(rule.access == DENY and not rule.shadow for rule in self.rules)
        self.has_users_rules = any(rule.name != OWN_FILES for rule in self.rules)
        self.seals = KnownSeals()
        self._index: RuleIndex | None = None
        self._fresh_until = 0.0
        self._lookups: RuleLookups | None = None
        self._examining = threading.Lock()

    def index(self, machine: Machine) -> RuleIndex:
        with self._examining:
            index = self._index
            if index is None or time.monotonic() > self._fresh_until:
                if index is None or not index.still_holds():
                    system = machine.system
                    # Over sh a probe costs round trips, which only the user's own rules are worth.
                    if system.native or self.has_users_rules:
                        self._lookups = self._lookups or RuleLookups(system)
                    index = RuleIndex(system, self._lookups, self._anchored(machine))
                self._index, self._fresh_until = index, time.monotonic() + _FRESH_SECONDS
            return index

    @property
    def paths_due(self) -> list[str]:
        """Those that `index` would now examine, unless it needs a probe to do so."""
        due = self._lookups is None and time.monotonic() > self._fresh_until - _FRESH_SECONDS / 2
        return self._index.examined if due and self._index is not None else []

    def stalled_over(self, system: System, path: str) -> str | None:
        """The directory or file on a rule's way that does not answer, if `path` leads into it."""
        if self._lookups is None or not self._lookups.any_stalled:
            return None
        return stall_on_the_way(system, self._lookups.stalled_over, path)

    def _anchored(self, machine: Machine) -> list[PathRule]:
        rules, private = list(self.rules), machine.private
        if self.denies:
            rules += [PathRule(place, DENY, PRIVATE_FILES, False) for place in private.guarded]
        return [
            rule._replace(path=absolute(rule.path, None, machine.home, machine.login_directory))
            for rule in rules
        ]


class Guard:
    """Applies a rule set to one call. `ask_about_seal` gives the daemon's reason to refuse one."""

    def __init__(
        self, machine: Machine, rules: RuleSet, ask_about_seal: Callable[[bytes], str | None]
    ) -> None:
        self.restricts = bool(rules.kinds)
        self.restricts_reading = DENY in rules.kinds or SEALED in rules.kinds
        self.has_users_rules = rules.has_users_rules
        self.would_block: set[str] = set()  # the rules that would refuse, but for shadow mode
        self._machine = machine
        self._system = machine.system
        self._rules = rules
        self._ask_about_seal = ask_about_seal
        self.refresh()

    def refresh(self) -> None:
        """Forget what was cached. The cache lets a path's check and its read see the same seals."""
        self._fixed_index: RuleIndex | None = None
        self._seals = Seals(self._system, self._rules.seals, self._ask_about_seal)
        self._examined = LinkResolver(self._system)
        self._lookups: Counter[str] = Counter()  # by directory

    @property
    def _index(self) -> RuleIndex:
        self._fixed_index = self._fixed_index or self._rules.index(self._machine)
        return self._fixed_index

    @property
    def paths_due(self) -> list[str]:
        return self._rules.paths_due

    def refuse(self, rule: PathRule, what: str, reason: str | None = None) -> None:
        """Raise `denied`; or, for a rule that only reports, note that it would have."""
        if not rule.shadow:
            message = f"{what} {reason or _STATES[rule.access]} ({rule.name})"
            raise FarhandError("denied", message, rule=rule.name)
        self.would_block.add(rule.name)

    def _stalled_rule(self, path: str) -> tuple[str, PathRule] | None:
        index = self._index
        if stalled := self._rules.stalled_over(self._system, path):
            for name, rule in index.named():
                if is_within(name, stalled):
                    return stalled, rule
        return None

    def answers(self, path: str) -> bool:
        return self._stalled_rule(path) is None

    def require_answering(self, path: str) -> None:
        """Raise if `path` is on a rule's hung mount, where the first look would never return."""
        # Over sh, a read that no rule can refuse is not worth the round trips.
        wanted = self.restricts if self._system.native else self.restricts_reading
        if (wanted or self._fixed_index) and (found := self._stalled_rule(path)):
            stalled, rule = found
            message = f"{stalled} does not answer, as on a hung mount, so {path} cannot be checked"
            raise FarhandError("io_error", f"{message} ({rule.name})", rule=rule.name)

    def _require_listed(self, guarded: Guarded, resolved: Resolution, path: str) -> None:
        try:
            self._seals.require_listed(guarded, resolved)
        except SealBroken as reason:
            self.refuse(guarded.rule, path, str(reason))

    def check(self, path: str, real: str, *, write: bool) -> None:
        """Raise `denied` unless the rules allow `path`. `real` is empty if it did not resolve."""
        if self.restricts if write else self.restricts_reading:
            resolved = Resolution(path)
            if resolved.real != real or "/.." in path:
                (resolved,) = LinkResolver(self._system).resolve([path])
                if real == resolved.final_link:  # the link itself is meant
                    del resolved.links[resolved.links.index(real) + 1 :]
                    resolved.spellings = {os.path.normpath(path)}
                resolved.real = os.path.normpath(real or resolved.real)
            self.check_resolved(resolved, write=write)

    def check_resolved(self, resolved: Resolution, *, write: bool, unlisted: bool = False) -> None:
        """With `unlisted`, a name in a sealed directory may be read although no seal lists it."""
        # A path that enters a denied directory and leaves by `..` would reveal what is in it.
        for guarded in (each for left in resolved.left for each in self._index.over(left)):
            if guarded.rule.access == DENY:
                self.refuse(guarded.rule, resolved.path)
        for guarded in self._covering(resolved):
            if write or (guarded.rule.access == DENY and not _is_saved_output(guarded, resolved)):
                self.refuse(guarded.rule, resolved.path)
            elif guarded.rule.access == SEALED and not unlisted:
                self._require_listed(guarded, resolved, resolved.path)
        if write:
            for rule in self._index.by_link.get(resolved.real, ()):
                self.refuse(rule, f"{resolved.path} leads to a path that")

    def _covering(self, resolved: Resolution) -> list[Guarded]:
        """What the rules guard on the way to this file, with denials first."""
        index = self._index
        paths = {resolved.real, *resolved.spellings, *resolved.links}
        covering = [guarded for path in paths for guarded in index.over(path)]
        if index.by_inode and (found := self._examine(resolved.real)):
            covering += index.by_inode.get(identity_of(found), ())
        return sorted(covering, key=lambda guarded: (guarded.rule.access, guarded.rule.name))

    def _examine(self, real: str) -> Stat | None:
        """Like `lstat`. Over sh, the second lookup in a directory fetches all of its entries."""
        if self._system.native:
            return self._system.stat_each([real])[0]
        directory, paths = os.path.dirname(real), [real]
        if real not in self._examined.seen:
            self._lookups[directory] += 1
            if self._lookups[directory] == 2:
                with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                    paths += [
                        os.path.join(directory, n) for n, _ in self._system.entries(directory)
                    ]
            self._examined.look(paths)
        return self._examined.seen[real]

    def check_tree(self, real: str, except_for: Sequence[str] = ()) -> None:
        """Moving or removing a directory changes everything beneath it."""
        if self.restricts:
            for rule in (*self._index.beneath(real), *self._index.by_link.get(real, ())):
                if rule.name not in except_for:
                    self.refuse(rule, f"a path beneath {real}")

    def hides(self, path: str, real: str) -> bool:
        """Whether to leave out an entry of a directory that was allowed. No link is followed."""
        if not self.restricts_reading:
            return False
        resolved = Resolution("/" + real.lstrip("/"))
        try:
            for guarded in self._covering(resolved):
                if guarded.rule.access == DENY:
                    self.refuse(guarded.rule, path)
                elif guarded.rule.access == SEALED:
                    found = self._examine(resolved.real)
                    is_link = found is not None and kind_of(found.mode) == "symlink"
                    resolved.links = [resolved.real] if is_link else []
                    self._require_listed(guarded, resolved, path)
        except FarhandError as error:
            if error.code != "denied":
                raise
            return True
        # Another client's new content for a denied file is staged beside it.
        return self._rules.denies and os.path.basename(real).startswith(TEMPORARY_PREFIX)

    def visible(self, path: str, real: str) -> tuple[list[str], int]:
        """The names to show of a directory, in order, and how many the rules hide."""
        entries = self._system.entries(real)
        present = sorted(name for name, _ in entries if not name.startswith(TEMPORARY_PREFIX))
        names = [name for name in present if not self.hides(f"{path}/{name}", f"{real}/{name}")]
        return names, len(present) - len(names)

    def _seals_over(self, real: str) -> list[Guarded]:
        over = self._index.over(real) if SEALED in self._rules.kinds else []
        return [guarded for guarded in over if guarded.rule.access == SEALED]

    def is_sealed(self, real: str) -> bool:
        return bool(self._seals_over(real))

    def sealed_content(self, path: str, real: str) -> bytes | None:
        """The bytes that every seal over the file vouches for, which alone may be used.

        None if there is no seal, or only a broken one whose rule just reports.
        """
        if not (seals := self._seals_over(real)):
            return None
        with self._system.open(real) as file:
            content = file.read(0, MAX_WHOLE_FILE_BYTES + 1)
        for guarded in seals:
            try:
                self._seals.require_unchanged(guarded.real, real, content, file.opened.mode)
            except SealBroken as reason:
                self.refuse(guarded.rule, path, str(reason))
                return None
        return content

    def all_named_paths(self) -> list[str]:
        """Every spelling of the paths that rules name, and the links that they lead through."""
        return [path for path, _ in self._index.named()]

    def named_paths(self, access: str) -> list[Guarded]:
        """Every spelling of the paths that rules of this kind name."""
        return [guarded for guarded in self._index.guarded if guarded.rule.access == access]


def _is_saved_output(guarded: Guarded, resolved: Resolution) -> bool:
    """A command's saved output has a random name, which only the client that ran it was told."""
    directory, name = os.path.split(resolved.real)
    in_private_files = guarded.rule.name == PRIVATE_FILES and directory == f"{guarded.real}/output"
    return in_private_files and name.endswith(".log")
