"""The policy's paths as they stand on this host, indexed so that a check tries few rules."""

from __future__ import annotations

import stat
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import NamedTuple

from farhand.worker.contract.files import folded, is_within
from farhand.worker.contract.rules import ANY_DEPTH, PathRule
from farhand.worker.system.primitives import DATA_VOLUME, Stat, System, identity_of

from .links import LinkResolver, Lookups
from .lookups import RuleLookups


class Guarded(NamedTuple):
    path: str  # one name for what the rule guards
    real: str  # its name with no link in it
    rule: PathRule


class RuleIndex:
    """Names are filed without case or composition, which some filesystems ignore.

    Where a name differs from a rule's only in that way, the filesystem is asked if they are one.
    """

    def __init__(
        self, system: System, lookups: RuleLookups | None, rules: Sequence[PathRule]
    ) -> None:
        self._system = system
        self._lookups: Lookups = lookups or system
        self._by_path: dict[str, list[Guarded]] = {}
        self.guarded: list[Guarded] = []
        self.by_link: dict[str, list[PathRule]] = {}  # the links that rules' own paths lead through
        self.by_inode: dict[str, list[Guarded]] = {}  # the guarded files that have hard links
        resolver = LinkResolver(self._lookups)
        resolutions = resolver.resolve(rule.path for rule in rules)
        ends = sorted({path for each in resolutions for path in (each.real, *each.links)})
        stored = lookups.as_stored(ends) if lookups else dict(zip(ends, ends))
        for resolved, rule in zip(resolutions, rules):
            real = stored[resolved.real]
            spellings = {real, *resolved.spellings}
            if system.kernel == "Darwin":  # a walk from above comes to it by this name too
                spellings.add(DATA_VOLUME + real)
            for path in sorted(spellings):
                self.guarded.append(Guarded(path, real, rule))
                self._by_path.setdefault(folded(path), []).append(self.guarded[-1])
            for link in {*resolved.links, *(stored[link] for link in resolved.links)}:
                self.by_link.setdefault(link, []).append(rule)
            found = resolver.seen[resolved.real]
            if found and _is_hard_linked(found):
                entry = Guarded(real, real, rule)
                self.by_inode.setdefault(identity_of(found), []).append(entry)
        self.examined = list(resolver.seen)
        self._links_seen = list(map(_link_facts, resolver.seen.values()))

    def still_holds(self) -> bool:
        return list(map(_link_facts, self._lookups.stat_each(self.examined))) == self._links_seen

    def over(self, path: str) -> list[Guarded]:
        """What is guarded at or above this path, which has no `..` in it."""
        return [
            guarded
            for ancestor in _lineage(path)
            for guarded in self._by_path.get(folded(ancestor), ())
            if self._same(guarded.path, ancestor)
            and _left_to_match(guarded.rule, path, ancestor) == 0
        ]

    def named(self) -> list[tuple[str, PathRule]]:
        """Each path that a rule names, and each link that it leads through."""
        paths = [(guarded.path, guarded.rule) for guarded in self.guarded]
        return paths + [(link, rule) for link, rules in self.by_link.items() for rule in rules]

    def beneath(self, path: str) -> list[PathRule]:
        """The rules that name something beneath this path, or lead through a link there."""
        key = folded(path)
        on_the_way = [
            rule
            for name, _, rule in self.guarded
            if is_within(path, name) and _left_to_match(rule, path, name)
        ]
        return on_the_way + [
            rule
            for name, rule in self.named()
            for ancestor in _lineage(name)[:-1]
            if folded(ancestor) == key and self._same(ancestor, path)
        ]

    def _same(self, one: str, other: str) -> bool:
        """Whether two spellings name one file. If neither exists, they are taken to."""
        if one == other:
            return True
        first, second = self._system.stat_each([one, other])
        return (first and identity_of(first)) == (second and identity_of(second))


def _left_to_match(rule: PathRule, path: str, top: str) -> int | None:
    """How many names of the rule's pattern lie beyond `path`. None if it has strayed from them."""
    if not rule.pattern:
        return 0
    names, patterns = folded(path[len(top) :]).split("/"), folded(rule.pattern).split("/")
    names = [name for name in names if name]
    if rule.pattern.startswith(ANY_DEPTH):
        return 0 if patterns[-1] in names else None
    return max(len(patterns) - len(names), 0) if all(map(fnmatchcase, names, patterns)) else None


def _lineage(path: str) -> list[str]:
    """The root, each directory on the way, and the path itself."""
    return ["/", *accumulate(f"/{name}" for name in path.split("/") if name)]


def _is_hard_linked(found: Stat) -> bool:
    return found.links > 1 and stat.S_ISREG(found.mode)


def _link_facts(found: Stat | None) -> object:
    """What the index depends on of one path: whether it is a symbolic or a hard link, and which."""
    if found and stat.S_ISLNK(found.mode):
        return found
    return identity_of(found) if found and _is_hard_linked(found) else None
