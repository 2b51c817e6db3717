"""The policy, as it bears on everything beneath one directory."""

from __future__ import annotations

import math

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call
from farhand.worker.calls.paths import Location
from farhand.worker.contract.rules import DENY, SEALED
from farhand.worker.policy.links import LinkResolver
from farhand.worker.policy.rule_index import Guarded


class PolicyFilter:
    """Paths are relative to the directory, and may end in a slash.

    The size of `hidden` is reported, and must not reveal whether something denied matches a
    pattern. So it holds only the paths that the policy names and those that `keep` drops, which is
    given every name before a pattern is applied.
    """

    def __init__(self, call: Call, location: Location, levels: float = math.inf) -> None:
        """`levels` is how far beneath the directory the caller will look for entries."""
        self._levels = levels
        self._call = call
        self._path = location.path.rstrip("/") + "/"
        self.root = location.real.rstrip("/") + "/"
        self.active = call.guard.restricts_reading
        self.hidden: set[str] = set()
        self.sealed: tuple[str, ...] = ()  # the beginnings of sealed paths
        if self.active:
            named = call.guard.named_paths(DENY) + call.guard.named_paths(SEALED)
            self._apply_named_paths(named)

    def _apply_named_paths(self, named: list[Guarded]) -> None:
        beneath = set()
        for path, _, rule in named:
            relative = path[len(self.root) :] if path.startswith(self.root) else ""
            if relative and relative.count("/") < self._levels:
                beneath.add(relative)
            is_above = self.root.startswith(path.rstrip("/") + "/")
            if rule.access == SEALED and (relative or is_above):
                self.sealed += (relative,)
        ordered = sorted(beneath)
        found = self._call.system.stat_each([self.root + p for p in ordered]) if ordered else []
        for relative, exists in zip(ordered, found):
            inside_another = any(relative.startswith(f"{other}/") for other in self.hidden)
            if exists and not inside_another and not self.allows(relative):
                self.hidden.add(relative)

    def _spellings(self, relative: str) -> tuple[str, str]:
        relative = relative.rstrip("/")
        return self._path + relative, self.root + relative

    def allows(self, relative: str) -> bool:
        if not (self.active and self._levels):  # a file that was named has been checked already
            return True
        return not self._call.guard.hides(*self._spellings(relative))

    def keep(self, prefix: str, names: list[str]) -> list[str]:
        """Drop what is known to be hidden. A hard link is caught only by `allows`."""
        if not self.active:
            return names
        if prefix.startswith(self.sealed):
            self.hidden.update(prefix + name for name in names if not self.allows(prefix + name))
        return [name for name in names if prefix + name not in self.hidden]

    def with_hidden_targets(self, links: list[str]) -> list[str]:
        if not self.active:
            return []
        call = self._call
        resolutions = LinkResolver(call.system).resolve(self.root + link for link in links)
        return [
            link
            for link, resolved in zip(links, resolutions)
            if any(call.guard.hides(p, p) for p in (resolved.real, *resolved.links, *resolved.left))
        ]

    def is_sealed(self, relative: str) -> bool:
        return self._call.guard.is_sealed(self.root + relative)

    def sealed_content(self, relative: str) -> bytes | None:
        """The verified bytes. A file that has changed is hidden, and reads as empty."""
        try:
            return self._call.guard.sealed_content(*self._spellings(relative))
        except FarhandError as error:
            if error.code != "denied":
                raise
            self.hidden.add(relative)
            return b""
