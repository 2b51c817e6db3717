"""A mutation's log on the host, from which its outcome can be told if the reply is lost.

It is a file of JSON lines in the private directory's `notes`, named after the mutation. Whoever
holds its lock owns the mutation. The worker that carries it out goes ahead only if it finds the log
empty, so anyone else who locks an empty log and writes in it has ruled the mutation out for good.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from farhand.protocol.errors import FarhandError
from farhand.worker.system.machine import INTENT_LOGS, Machine
from farhand.worker.system.primitives import File

_MAX_LOG_BYTES = 8 << 20
_LOCK_SECONDS = 30


class IntentLog:
    def __init__(self, machine: Machine, name: str, *, create: bool = True) -> None:
        self.name = name
        self.path = log_path(machine, name)
        try:
            if not create:
                raise FileExistsError
            self.file = machine.system.create(self.path, 0o600)
        except FileExistsError:
            self.file = machine.system.open(self.path, write=True)
        self._end = 0

    def records(self) -> list[dict[str, Any]] | None:
        """What it says, or None if part of that is lost. Call this first, with the lock held."""
        content = self.file.read(0, _MAX_LOG_BYTES)
        # A line cut short by a kill was never acted on, and the next one overwrites it.
        self._end = content.rfind(b"\n") + 1
        try:
            if b"\0" in content:
                raise ValueError
            return [json.loads(line) for line in content[: self._end].splitlines()]
        except ValueError:
            self._end = len(content)
            return None

    def add(self, **record: object) -> None:
        line = json.dumps(record).encode() + b"\n"
        try:
            self.file.write(self._end, line)
        except OSError:
            # A full home must not stop a write elsewhere, or the removal that would make room.
            # A hole takes no space, and marks the log as incomplete.
            self.file.truncate(self._end + len(line) + 1)
            self._end += 1
        self._end += len(line)


def log_path(machine: Machine, name: str) -> str:
    return f"{machine.private_directory}/{INTENT_LOGS}/{name}"


def inode_marker(machine: Machine, identity: str) -> str:
    """A link to the log of an unfinished in-place write, found by the file's inode."""
    return log_path(machine, f"inode-{identity}")


def discard(machine: Machine, *paths: str) -> None:
    for path in paths:
        with suppress(OSError):
            machine.system.unlink(path)


def wait_for_lock(files: Sequence[File], check: Callable[[], None]) -> None:
    """Lock each file in turn. Callers that take several pass them in one agreed order."""
    deadline, delay = time.monotonic() + _LOCK_SECONDS, 0.0005
    for file in files:
        while not file.try_lock():
            check()
            if time.monotonic() > deadline:
                raise FarhandError(
                    "busy", f"another program has kept {file.path} locked for {_LOCK_SECONDS} s"
                )
            time.sleep(delay)
            delay = min(delay * 1.5, 0.01)
