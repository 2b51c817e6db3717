"""The policy's path rules, judged on the host, where links can be followed at no round trip."""

from __future__ import annotations

import os
import time

from farhand.protocol.errors import FarhandError

from .paths import absolute, links_on_the_way
from .system import identity_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .call import Call
    from .seals import Seals

    Rule = tuple[str, str, bool]  # its access, its name, and whether it only reports

DENY, READ_ONLY, SEALED = "deny", "read-only", "sealed"
# A rule's own path may be a link. Resolving a hundred of them on every call would cost more than
# the call, so the answer is kept this long.
_FRESH_SECONDS = 1.0


class _Index:
    def __init__(self) -> None:
        self.by_path: dict[str, list[Rule]] = {}
        self.by_inode: dict[str, list[Rule]] = {}  # files with other names: hard links
        self.above: dict[str, list[Rule]] = {}  # each directory that has a rule beneath it
        self.made = time.monotonic()


class Guard:
    def __init__(self, rules: Sequence[tuple[str, str, str, bool]] = ()) -> None:
        """Each rule is a path followed by the fields of `Rule`."""
        self._rules = rules
        self._index: _Index | None = None
        self._seals: Seals | None = None
        self.restricts = bool(rules)
        self.restricts_reading = any(rule[1] != READ_ONLY for rule in rules)

    @property
    def seals(self) -> Seals:
        if self._seals is None:
            from .seals import Seals

            self._seals = Seals()
        return self._seals

    def _current(self, call: Call) -> _Index:
        index = self._index
        if index is not None and time.monotonic() - index.made < _FRESH_SECONDS:
            return index
        index = _Index()
        machine = call.machine
        for written, access, name, shadow in self._rules:
            rule = (access, name, shadow)
            path = absolute(written, None, machine.home, machine.login_directory)
            spellings = {os.path.normpath(path)}
            try:
                spellings.add(call.system.resolve(path))
                found = call.system.stat(path)
                index.by_inode.setdefault(identity_of(found), []).append(rule)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                pass  # what cannot be reached by this name has no other name to find
            for spelling in spellings:
                index.by_path.setdefault(spelling, []).append(rule)
                while spelling != "/":
                    spelling = os.path.dirname(spelling)
                    index.above.setdefault(spelling, []).append(rule)
        index.made = time.monotonic()
        self._index = index
        return index

    def _covering(self, call: Call, path: str, real: str) -> list[tuple[str, Rule]]:
        """Each rule over the path, with the directory or file that it names."""
        index = self._current(call)
        rules = []
        for spelling in (real,) if path == real else (real, *_stages(call, path)):
            while spelling:
                if spelling in index.by_path:
                    rules += [(spelling, rule) for rule in index.by_path[spelling]]
                spelling = spelling.rpartition("/")[0]
        if "/" in index.by_path:
            rules += [("/", rule) for rule in index.by_path["/"]]
        if index.by_inode and not rules:
            (found,) = call.system.stat_each([real])
            if found is not None:
                rules += [(real, rule) for rule in index.by_inode.get(identity_of(found), ())]
        return rules

    def check(self, call: Call, path: str, real: str, *, write: bool) -> None:
        """Raise `denied` unless the rules allow `path`, which resolves to `real`."""
        if not (self._rules if write else self.restricts_reading):
            return
        for root, rule in self._covering(call, path, real):
            if rule[0] == DENY or write:
                refuse(call, rule, path)
            elif rule[0] == SEALED:
                self.seals.admit(call, rule, root, path, real)

    def check_tree(self, call: Call, real: str) -> None:
        """Moving or removing a directory changes everything beneath it."""
        if self._rules:
            for rule in self._current(call).above.get(real, ()):
                refuse(call, rule, f"a path beneath {real}")

    def hides(self, call: Call, path: str, real: str) -> bool:
        """Whether a search or listing must leave this entry out. Its last link is not followed."""
        if not self.restricts_reading:
            return False
        try:
            self.check(call, path, real, write=False)
        except FarhandError as error:
            if error.code != "denied":
                raise
            return True
        return False

    def prepare_walk(self, call: Call, real: str) -> None:
        """Have the seals beneath a directory judged, before any part of a result is sent."""
        if self.restricts_reading:
            for root, rules in self._current(call).by_path.items():
                if root.startswith(real.rstrip("/") + "/") and any(r[0] == SEALED for r in rules):
                    self.hides(call, root, call.system.resolve(root))

    def sealed_content(self, call: Call, path: str, real: str) -> bytes | None:
        """The verified bytes of a file under a seal, which alone may be used. None if unsealed."""
        if self.restricts_reading:
            for root, rule in self._covering(call, path, real):
                if rule[0] == SEALED:
                    return self.seals.content(call, rule, root, path, real)
        return None

    def named_paths(self, call: Call, access: str) -> list[tuple[str, Rule]]:
        """Every spelling of the paths that rules of this kind name."""
        by_path = self._current(call).by_path
        return [(path, rule) for path in by_path for rule in by_path[path] if rule[0] == access]

    def is_sealed(self, call: Call, path: str, real: str) -> bool:
        return any(rule[0] == SEALED for _, rule in self._covering(call, path, real))


def _stages(call: Call, path: str) -> set[str]:
    """The path as typed, and as it reads at each link on the way."""
    stages = {os.path.normpath(path)}
    for link, rest in links_on_the_way(call.system, path):
        stages.update((link, os.path.normpath(f"{link}/{rest}")))
    return stages


def refuse(call: Call, rule: Rule, what: str, reason: str | None = None) -> None:
    """Raise `denied`; or, for a rule that only reports, note that it would have."""
    access, name, shadow = rule
    if shadow:
        call.would_block.add(name)
        return
    state = reason or {DENY: "is denied", READ_ONLY: "is read-only", SEALED: "is sealed"}[access]
    raise FarhandError("denied", f"{what} {state} ({name})", rule=name)
