"""The policy's paths as they stand on this host, arranged so that their number costs nothing."""

from __future__ import annotations

import os
import stat
from collections import namedtuple

from farhand.worker.system.primitives import identity_of

from .links import Tracer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from farhand.worker.system.primitives import Stat, System

    Rule = tuple[str, str, bool]  # its access, its name, and whether it only reports

# `path` is one name for what the rule guards, and `real` the name with no link in it.
Guarded = namedtuple("Guarded", "path real rule")


class _Node:
    def __init__(self) -> None:
        self.children: dict[str, _Node] = {}
        self.here: list[Guarded] = []
        self.beneath: list[tuple[str, Rule]] = []  # each with this node's own path


class RuleIndex:
    """Names are filed without case or composition, which some filesystems ignore.

    Where a name differs from a rule's only in that way, the filesystem is asked if they are one.
    """

    def __init__(self, system: System, rules: Sequence[tuple[str, Rule]]) -> None:
        self._system = system
        self._root = _Node()
        self.guarded: list[Guarded] = []
        self.by_link: dict[str, list[Rule]] = {}  # the links that rules' own paths lead through
        self.by_inode: dict[str, list[Guarded]] = {}  # the guarded files that have hard links
        tracer = Tracer(system)
        for trail, (_, rule) in zip(tracer.trace(path for path, _ in rules), rules):
            for path in sorted(trail.spellings):
                self.guarded.append(Guarded(path, trail.real, rule))
                self._add(path, rule).here.append(self.guarded[-1])
            for link in set(trail.links):
                self.by_link.setdefault(link, []).append(rule)
                self._add(link, rule)
            found = tracer.seen[trail.real]
            if found and _is_hard_linked(found):
                entry = Guarded(trail.real, trail.real, rule)
                self.by_inode.setdefault(identity_of(found), []).append(entry)
        self._examined = list(tracer.seen)
        self._basis = list(map(_basis, tracer.seen.values()))

    def _add(self, path: str, rule: Rule) -> _Node:
        node, names = self._root, _names(path)
        for depth, name in enumerate(_names(_folded(path))):
            node.beneath.append((_joined(names[:depth]), rule))
            if name not in node.children:
                node.children[name] = _Node()
            node = node.children[name]
        return node

    def still_holds(self) -> bool:
        return list(map(_basis, self._system.stat_each(self._examined))) == self._basis

    def over(self, path: str) -> list[Guarded]:
        """What is guarded at or above this path, which has no `..` in it."""
        return [
            guarded
            for depth, node in enumerate(self._nodes(path))
            for guarded in node.here
            if self._same(guarded.path, _joined(_names(path)[:depth]))
        ]

    def beneath(self, path: str) -> list[Rule]:
        nodes = list(self._nodes(path))[len(_names(path)) :]
        return [rule for node in nodes for own, rule in node.beneath if self._same(own, path)]

    def _nodes(self, path: str) -> Iterator[_Node]:
        node = self._root
        yield node
        for name in _names(_folded(path)):
            if name not in node.children:
                return
            node = node.children[name]
            yield node

    def _same(self, one: str, other: str) -> bool:
        """If neither exists there is no telling, and they count as one."""
        if one == other:
            return True
        return (
            len({found and identity_of(found) for found in self._system.stat_each([one, other])})
            == 1
        )


def _names(path: str) -> list[str]:
    return [] if path == "/" else path.split("/")[1:]


def _joined(names: list[str]) -> str:
    return os.path.join("/", *names)


def _folded(path: str) -> str:
    if path.isascii():
        return path.lower()
    from unicodedata import normalize

    return normalize("NFD", path).casefold()


def _is_hard_linked(found: Stat) -> bool:
    return found.links > 1 and stat.S_ISREG(found.mode)


def _basis(found: Stat | None) -> object:
    """All that the index takes from one path."""
    if found and stat.S_ISLNK(found.mode):
        return found
    return identity_of(found) if found and _is_hard_linked(found) else None
