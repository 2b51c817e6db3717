"""The policy's path rules, judged on the host, where links can be followed at no round trip."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.paths import TEMPORARY_PREFIX, absolute
from farhand.worker.system.primitives import identity_of, kind_of

from .links import Tracer, Trail
from .rule_index import RuleIndex

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from farhand.worker.calls.call import Call
    from farhand.worker.system.primitives import Stat

    from .rule_index import Guarded, Rule
    from .seals import Seals

DENY, READ_ONLY, SEALED = "deny", "read-only", "sealed"
PRIVATE_FILES = "farhand's private files, which can hold what a rule denies"
# A rule's own path may be a link. Examining a hundred of them on every call would cost more than
# the call, so the answer is kept this long.
_FRESH_SECONDS = 1.0


class Guard:
    def __init__(self, rules: Sequence[tuple[str, str, str, bool]] = ()) -> None:
        """Each rule is a path followed by the fields of `Rule`."""
        self._rules = rules
        self._index: RuleIndex | None = None
        self._fresh_until = 0.0
        self._seals: Seals | None = None
        self._denies = any(access == DENY and not shadow for _, access, _, shadow in rules)
        self._has_seals = any(rule[1] == SEALED for rule in rules)
        self.restricts = bool(rules)
        self.restricts_reading = any(rule[1] != READ_ONLY for rule in rules)

    @property
    def seals(self) -> Seals:
        if self._seals is None:
            from .seals import Seals

            self._seals = Seals()
        return self._seals

    def _current(self, call: Call) -> RuleIndex:
        """The same throughout a call: a path must not be checked by one and read by another."""
        index: RuleIndex | None = call.seal_cache.get("index")
        if index is None:
            index = self._index
            if index is None or time.monotonic() > self._fresh_until:
                if index is None or not index.still_holds():
                    index = self._index = RuleIndex(call.system, self._anchored(call))
                self._fresh_until = time.monotonic() + _FRESH_SECONDS
            call.seal_cache["index"] = index
        return index

    def _anchored(self, call: Call) -> list[tuple[str, Rule]]:
        machine, rules = call.machine, list(self._rules)
        if self._denies and machine.state is not None:
            # The second is where, under sudo, the login user's worker keeps its own.
            for path in (
                machine.state,
                f"~/.local/state/farhand/{os.path.basename(machine.state)}",
            ):
                rules.append((path, DENY, PRIVATE_FILES, False))
        return [
            (absolute(path, None, machine.home, machine.login_directory), (access, name, shadow))
            for path, access, name, shadow in rules
        ]

    def check(self, call: Call, path: str, real: str, *, write: bool) -> None:
        """Raise `denied` unless the rules allow `path`, which resolves to `real`, if it does."""
        if self.restricts if write else self.restricts_reading:
            trail = Trail(path)
            if trail.real != real or "/.." in path:
                (trail,) = Tracer(call.system).trace([path])
                if real == trail.final_link:  # the link itself is meant
                    del trail.links[trail.links.index(real) + 1 :]
                    trail.spellings = {os.path.normpath(path)}
                trail.real = os.path.normpath(real or trail.real)
            self.check_trail(call, trail, write=write)

    def check_trail(self, call: Call, trail: Trail, *, write: bool, unlisted: bool = False) -> None:
        """`unlisted` lets a name be read that no seal lists."""
        index = self._current(call)
        # Going in and out again would tell which directories are there.
        for guarded in (each for directory in trail.left for each in index.over(directory)):
            if guarded.rule[0] == DENY:
                refuse(call, guarded.rule, trail.path)
        for guarded in self._covering(call, trail):
            if write or guarded.rule[0] == DENY:
                if write or not (guarded.rule[1] == PRIVATE_FILES and _is_output(guarded, trail)):
                    refuse(call, guarded.rule, trail.path)
            elif guarded.rule[0] == SEALED and not unlisted:
                self.seals.admit(call, guarded, trail)
        if write:
            for rule in index.by_link.get(trail.real, ()):
                refuse(call, rule, f"{trail.path} leads to a path that")

    def _covering(self, call: Call, trail: Trail) -> list[Guarded]:
        """What the rules guard on this trail, with denials first."""
        index = self._current(call)
        paths = {trail.real, *trail.spellings, *trail.links}
        covering = [guarded for path in paths for guarded in index.over(path)]
        if index.by_inode and (found := examine(call, trail.real)):
            covering += index.by_inode.get(identity_of(found), ())
        return sorted(covering, key=lambda guarded: guarded.rule)

    def check_tree(self, call: Call, real: str) -> None:
        """Moving or removing a directory changes everything beneath it."""
        if self.restricts:
            index = self._current(call)
            for rule in (*index.beneath(real), *index.by_link.get(real, ())):
                refuse(call, rule, f"a path beneath {real}")

    def hides(self, call: Call, path: str, real: str) -> bool:
        """Whether to leave out an entry of a directory that was allowed. No link is followed."""
        if not self.restricts_reading:
            return False
        trail = Trail("/" + real.lstrip("/"))
        trail.path = path
        try:
            for guarded in self._covering(call, trail):
                if guarded.rule[0] == DENY:
                    refuse(call, guarded.rule, path)
                elif guarded.rule[0] == SEALED:
                    found = examine(call, trail.real)
                    trail.links = [trail.real] if found and kind_of(found.mode) == "symlink" else []
                    self.seals.admit(call, guarded, trail)
        except FarhandError as error:
            if error.code != "denied":
                raise
            return True
        # Another client's new content for a denied file is staged beside it.
        return self._denies and os.path.basename(real).startswith(TEMPORARY_PREFIX)

    def visible(self, call: Call, path: str, real: str) -> tuple[list[str], int]:
        """The names to show of a directory, in order, and how many the rules hide."""
        entries = call.system.entries(real)
        present = sorted(name for name, _ in entries if not name.startswith(TEMPORARY_PREFIX))
        names = [n for n in present if not self.hides(call, f"{path}/{n}", f"{real}/{n}")]
        return names, len(present) - len(names)

    def prepare_walk(self, call: Call, real: str) -> None:
        """Have the seals beneath a directory judged, before any part of a result is sent."""
        if self._has_seals:
            for guarded in self._current(call).guarded:
                if guarded.rule[0] == SEALED and guarded.real.startswith(real.rstrip("/") + "/"):
                    self.hides(call, guarded.real, guarded.real)

    def seals_over(self, call: Call, real: str) -> list[Guarded]:
        if not self._has_seals:
            return []
        return [each for each in self._current(call).over(real) if each.rule[0] == SEALED]

    def is_sealed(self, call: Call, path: str, real: str) -> bool:
        return bool(self.seals_over(call, real))

    def sealed_content(self, call: Call, path: str, real: str) -> bytes | None:
        """The verified bytes of a file under a seal, which alone may be used. None if unsealed."""
        over = self.seals_over(call, real)
        return self.seals.content(call, over, path, real) if over else None

    def named_paths(self, call: Call, access: str) -> list[tuple[str, Rule]]:
        """Every spelling of the paths that rules of this kind name."""
        return [(g.path, g.rule) for g in self._current(call).guarded if g.rule[0] == access]


def examine(call: Call, real: str) -> Stat | None:
    """Its own status. Over sh, a call that asks twice in a directory is told of all of it."""
    if call.system.native:
        return call.system.stat_each([real])[0]
    tracer, listed = call.seal_cache.setdefault("examined", (Tracer(call.system), {}))
    directory, paths = os.path.dirname(real), [real]
    if real not in tracer.seen:
        listed[directory] = listed.get(directory, 0) + 1
        if listed[directory] == 2:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                paths += [os.path.join(directory, n) for n, _ in call.system.entries(directory)]
        tracer.look(paths)
    found: Stat | None = tracer.seen[real]
    return found


def _is_output(private: Guarded, trail: Trail) -> bool:
    """A command's saved output has a random name, which only the client that ran it was told."""
    directory, name = os.path.split(trail.real)
    return directory == f"{private.real}/output" and name.endswith(".log")


def refuse(call: Call, rule: Rule, what: str, reason: str | None = None) -> None:
    """Raise `denied`; or, for a rule that only reports, note that it would have."""
    access, name, shadow = rule
    if shadow:
        call.would_block.add(name)
        return
    state = reason or {DENY: "is denied", READ_ONLY: "is read-only", SEALED: "is sealed"}[access]
    raise FarhandError("denied", f"{what} {state} ({name})", rule=name)
