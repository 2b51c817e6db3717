"""Following the links in many paths at once, since over `sh` each look is a round trip."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Sequence
from typing import Protocol

from farhand.worker.system.primitives import MAX_LINKS, Stat, kind_of


class Lookups(Protocol):
    """The part of a `System` that following links needs."""

    def stat_each(self, paths: Sequence[str]) -> list[Stat | None]: ...

    def readlink(self, path: str) -> str: ...


class Resolution:
    """The way from an absolute path to its file. A `LinkResolver` fills in the links on it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.real = os.path.normpath(path)  # in a loop of links, as far as it got
        self.spellings = {self.real}  # as typed, and as it reads at each link
        self.links: list[str] = []
        self.left: list[str] = []  # the directories that `..` leads out of
        self.final_link: str | None = None  # what the path names, if that is a link


class LinkResolver:
    """It caches what it has examined, so it must not outlive one call."""

    def __init__(self, system: Lookups) -> None:
        self._system = system
        self._targets: dict[str, str] = {}
        self.seen: dict[str, Stat | None] = {}

    def resolve(self, paths: Iterable[str]) -> list[Resolution]:
        resolutions = [Resolution(path) for path in paths]
        ways = [(resolved, resolved.path.rstrip("/").split("/")) for resolved in resolutions]
        while ways:
            steps = [_steps(names) for _, names in ways]
            self.look(step for way in steps for step in way)
            onward = [
                (resolved, self._advance(resolved, n, s)) for (resolved, n), s in zip(ways, steps)
            ]
            ways = [(resolved, names) for resolved, names in onward if names]
        return resolutions

    def look(self, paths: Iterable[str]) -> None:
        new = [path for path in dict.fromkeys(paths) if path not in self.seen]
        if new:
            root, *found = self._system.stat_each(["/", *new])
            if root is None:  # a broken `stat` would pass for a host with no links
                raise OSError(errno.EIO, "The policy cannot be checked: stat does not work")
            self.seen.update(zip(new, found))

    def _advance(self, resolved: Resolution, names: list[str], steps: list[str]) -> list[str]:
        """Go to the next link. Returns the names in the path that it leads to, if there is one."""
        resolved.real = steps[-1]
        resolved.spellings.add(resolved.real)
        for index, step in enumerate(steps):
            found = self.seen[step]
            if names[index] == "..":
                resolved.left.append(steps[index - 1])
            elif found and kind_of(found.mode) == "symlink" and len(resolved.links) < MAX_LINKS:
                rest = names[index + 1 :]
                resolved.links.append(step)
                resolved.final_link = resolved.final_link or (None if rest else step)
                if step not in self._targets:
                    self._targets[step] = self._system.readlink(step)
                return os.path.join(os.path.dirname(step), self._targets[step]).split("/") + rest
        return []


def _steps(names: list[str]) -> list[str]:
    """Where each name leads, if none before it is a link."""
    steps, here = [], ""
    for name in names:
        if name == "..":
            here = here.rpartition("/")[0]
        elif name not in ("", "."):
            here = f"{here}/{name}"
        steps.append(here or "/")
    return steps
