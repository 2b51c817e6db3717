"""Following the links in many paths at once, since over `sh` each look is a round trip."""

from __future__ import annotations

import errno
import os

from farhand.worker.system.primitives import MAX_LINKS, kind_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from farhand.worker.system.primitives import Stat, System


class Trail:
    """The way from an absolute path to its file. Until it is traced, it has no links."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.real = os.path.normpath(path)  # in a loop of links, as far as it got
        self.spellings = {self.real}  # as typed, and as it reads at each link
        self.links: list[str] = []
        self.left: list[str] = []  # the directories that `..` leads out of
        self.final_link: str | None = None  # what the path names, if that is a link


class Tracer:
    """Remembers what it has seen, so it suits one moment only."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._targets: dict[str, str] = {}
        self.seen: dict[str, Stat | None] = {}

    def trace(self, paths: Iterable[str]) -> list[Trail]:
        trails = [Trail(path) for path in paths]
        ways = [(trail, trail.path.rstrip("/").split("/")) for trail in trails]
        while ways:
            steps = [_steps(names) for _, names in ways]
            self.look(step for way in steps for step in way)
            onward = [(trail, self._advance(trail, n, s)) for (trail, n), s in zip(ways, steps)]
            ways = [(trail, names) for trail, names in onward if names]
        return trails

    def look(self, paths: Iterable[str]) -> None:
        new = [path for path in dict.fromkeys(paths) if path not in self.seen]
        if new:
            root, *found = self._system.stat_each(["/", *new])
            if root is None:  # a broken `stat` would pass for a host with no links
                raise OSError(errno.EIO, "The policy cannot be checked: stat does not work")
            self.seen.update(zip(new, found))

    def _advance(self, trail: Trail, names: list[str], steps: list[str]) -> list[str]:
        """Go to the next link. Returns the names in the path that it leads to, if there is one."""
        trail.real = steps[-1]
        trail.spellings.add(trail.real)
        for index, step in enumerate(steps):
            found = self.seen[step]
            if names[index] == "..":
                trail.left.append(steps[index - 1])
            elif found and kind_of(found.mode) == "symlink" and len(trail.links) < MAX_LINKS:
                rest = names[index + 1 :]
                trail.links.append(step)
                trail.final_link = trail.final_link or (None if rest else step)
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
