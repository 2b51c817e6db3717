"""The policy's paths as they stand on this host, in a tree so that a check tries few rules."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from farhand.worker.contract.rules import PathRule
from farhand.worker.system.primitives import Stat, System, identity_of

from .links import LinkResolver


class Guarded(NamedTuple):
    path: str  # one name for what the rule guards
    real: str  # its name with no link in it
    rule: PathRule


class _Node:
    def __init__(self) -> None:
        self.children: dict[str, _Node] = {}
        self.here: list[Guarded] = []
        self.beneath: list[tuple[str, PathRule]] = []  # each with this node's own path


class RuleIndex:
    """Names are filed without case or composition, which some filesystems ignore.

    Where a name differs from a rule's only in that way, the filesystem is asked if they are one.
    """

    def __init__(self, system: System, rules: Sequence[PathRule]) -> None:
        self._system = system
        self._root = _Node()
        self.guarded: list[Guarded] = []
        self.by_link: dict[str, list[PathRule]] = {}  # the links that rules' own paths lead through
        self.by_inode: dict[str, list[Guarded]] = {}  # the guarded files that have hard links
        resolver = LinkResolver(system)
        for resolved, rule in zip(resolver.resolve(rule.path for rule in rules), rules):
            for path in sorted(resolved.spellings):
                self.guarded.append(Guarded(path, resolved.real, rule))
                self._add(path, rule).here.append(self.guarded[-1])
            for link in set(resolved.links):
                self.by_link.setdefault(link, []).append(rule)
                self._add(link, rule)
            found = resolver.seen[resolved.real]
            if found and _is_hard_linked(found):
                entry = Guarded(resolved.real, resolved.real, rule)
                self.by_inode.setdefault(identity_of(found), []).append(entry)
        self._examined = list(resolver.seen)
        self._links_seen = list(map(_link_facts, resolver.seen.values()))

    def _add(self, path: str, rule: PathRule) -> _Node:
        node, names = self._root, _names(path)
        for depth, name in enumerate(_names(_folded(path))):
            node.beneath.append((_joined(names[:depth]), rule))
            if name not in node.children:
                node.children[name] = _Node()
            node = node.children[name]
        return node

    def still_holds(self) -> bool:
        return list(map(_link_facts, self._system.stat_each(self._examined))) == self._links_seen

    def over(self, path: str) -> list[Guarded]:
        """What is guarded at or above this path, which has no `..` in it."""
        return [
            guarded
            for depth, node in enumerate(self._nodes(path))
            for guarded in node.here
            if self._same(guarded.path, _joined(_names(path)[:depth]))
        ]

    def beneath(self, path: str) -> list[PathRule]:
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


def _link_facts(found: Stat | None) -> object:
    """What the index depends on of one path: whether it is a symbolic or a hard link, and which."""
    if found and stat.S_ISLNK(found.mode):
        return found
    return identity_of(found) if found and _is_hard_linked(found) else None
