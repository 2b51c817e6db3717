"""Looking at the rules' own paths, which may lie on a mount that has stopped answering.

A lookup there cannot be interrupted. So a probe makes it, and is left behind if it stalls.
"""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from farhand.worker.contract.files import is_within
from farhand.worker.system.primitives import Stat, System

_PATIENCE_SECONDS = 2.0
_FURTHER_PATIENCE_SECONDS = 0.2  # once one path has stalled, others on its mount are likely to
_PROBE_SCRIPT = 'printf .; for path do [ -L "$path" ]; printf .; done'


class _Probe(ABC):
    """It looks at each path in turn."""

    @abstractmethod
    def answered(self, seconds: float) -> int:
        """How many paths have answered, after waiting up to `seconds` for the rest."""

    @abstractmethod
    def results(self) -> list[Stat | None]:
        """For a probe whose paths have all answered."""

    def close(self) -> None:  # noqa: B027 (optional)
        """Release what the probe holds."""


class _ThreadProbe(_Probe):
    def __init__(self, system: System, paths: list[str]) -> None:
        self._found: list[Stat | None] = []
        self._thread = threading.Thread(target=self._look, args=(system, paths), daemon=True)
        self._thread.start()

    def _look(self, system: System, paths: list[str]) -> None:
        for path in paths:
            self._found += system.stat_each([path])

    def answered(self, seconds: float) -> int:
        self._thread.join(seconds)
        return len(self._found)

    def results(self) -> list[Stat | None]:
        return self._found


class _ProcessProbe(_Probe):
    """For a host with only sh, where a stalled lookup would stop the shell of every call."""

    def __init__(self, system: System, paths: list[str]) -> None:
        self._system, self._paths = system, paths
        self._process = system.spawn(
            ["/bin/sh", "-c", _PROBE_SCRIPT, "sh", *paths], cwd="/", env={}
        )
        self._count = -1  # the first dot says that it has started, however slow the link is
        while self._count < 0 and self._process.status() is None:
            self._poll(_PATIENCE_SECONDS)

    def _poll(self, seconds: float) -> None:
        self._count += len(self._process.poll(seconds)[0])

    def answered(self, seconds: float) -> int:
        deadline = time.monotonic() + seconds
        while self._count < len(self._paths) and self._process.status() is None:
            if time.monotonic() >= deadline:
                self._system.ping()  # a stalled link must not pass for a stalled mount
                self._poll(0)
                return self._count
            self._poll(deadline - time.monotonic())
        return len(self._paths)

    def results(self) -> list[Stat | None]:
        return self._system.stat_each(self._paths)

    def close(self) -> None:
        self._process.close()


class RuleLookups:
    """What lies at or beneath a stalled path is taken to be as it last was."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._stalled: dict[str, tuple[_Probe, int]] = {}  # with the path's place in the probe
        self._known: dict[str, Stat | None] = {}
        self._targets: dict[str, str] = {}
        self._stored: dict[str, str] = {}

    @property
    def any_stalled(self) -> bool:
        return bool(self._stalled)

    def stalled_over(self, path: str) -> str | None:
        return next((each for each in list(self._stalled) if is_within(path, each)), None)

    def stat_each(self, paths: Sequence[str]) -> list[Stat | None]:
        for path, (probe, place) in list(self._stalled.items()):
            if probe.answered(0) > place:
                self._stalled.pop(path)[0].close()
        patience = _PATIENCE_SECONDS
        while not self._look([path for path in paths if not self.stalled_over(path)], patience):
            patience = _FURTHER_PATIENCE_SECONDS
        return [self._known.get(path) for path in paths]

    def _look(self, paths: list[str], patience: float) -> bool:
        """False if one of the paths has stalled."""
        try:
            probe = (_ThreadProbe if self._system.native else _ProcessProbe)(self._system, paths)
        except (OSError, RuntimeError):  # a host with no room for one must still serve files
            self._known.update(zip(paths, self._system.stat_each(paths)))
            return True
        count = probe.answered(_FURTHER_PATIENCE_SECONDS)
        while count < len(paths):
            before, count = count, probe.answered(patience)
            if count == before:
                self._stalled[paths[count]] = probe, count
                return False
        self._known.update(zip(paths, probe.results()))
        probe.close()
        return True

    def as_stored(self, paths: Sequence[str]) -> dict[str, str]:
        """How the host spells each of these paths, which `stat_each` has just been over."""
        answering = [path for path in paths if not self.stalled_over(path)]
        self._stored.update(zip(answering, self._system.resolve_each(answering)))
        return {path: self._stored.get(path, path) for path in paths}

    def readlink(self, path: str) -> str:
        if not self.stalled_over(path):
            self._targets[path] = self._system.readlink(path)
        return self._targets.get(path, path)
