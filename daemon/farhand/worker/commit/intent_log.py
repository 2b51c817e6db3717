"""A mutation's log on the host, from which its outcome can be told if the reply is lost.

It is a file of JSON lines in the private directory's `notes`, named after the mutation. Whoever
holds its lock owns the mutation. The worker that carries it out goes ahead only if it finds the log
empty, so anyone else who locks an empty log and writes in it has ruled the mutation out for good.

A log that runs out of room is copied to a spare directory and goes on there. So one log can be
several files, and its owner holds the locks of all. The worker, and whoever would rule the mutation
out, each make their file first and then look for others, so at least one sees the other's.
"""

from __future__ import annotations

import errno
import json
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from farhand.protocol.errors import FarhandError
from farhand.worker.system.machine import Machine
from farhand.worker.system.primitives import File
from farhand.worker.system.private import INTENT_LOGS, NoRoom

_MAX_LOG_BYTES = 256 << 20  # A transaction lists each of its paths several times.
_LOCK_SECONDS = 30


class IntentLog:
    """Call `begin` or `take` before anything else. Closing it releases its locks."""

    file: File  # the one that is added to

    def __init__(self, machine: Machine, name: str) -> None:
        self.name = name
        self.paths: list[str] = []
        self._machine = machine
        self._held = ExitStack()
        self._content = bytearray()

    def __enter__(self) -> IntentLog:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._held.close()

    def existing(self) -> list[str]:
        return self._machine.private.find(f"{INTENT_LOGS}/{self.name}")

    def create(self) -> None:
        """Make an empty file for it, unless one is there. Raises NoRoom."""
        self._machine.private.with_room(INTENT_LOGS, self._open_or_create).close()

    def _open_or_create(self, directory: str) -> File:
        try:
            return self._machine.system.create(f"{directory}/{self.name}", 0o600)
        except FileExistsError:
            return self._machine.system.open(f"{directory}/{self.name}", write=True)

    def begin(self, check: Callable[[], None]) -> bool:
        """Own it in order to carry out the mutation. False if that was ruled out. Raises NoRoom."""
        file = self._machine.private.with_room(INTENT_LOGS, self._open_or_create)
        self.file, self.paths = self._held.enter_context(file), [file.path]
        wait_for_lock([file], check)
        return not _content_of(file) and set(self.existing()) <= {file.path}

    def take(self, lock: Callable[[File], bool]) -> bool:
        """Own it in order to conclude it. False if there is none, or if `lock` gives up."""
        files: list[File] = []
        # While a lock is waited for, the worker may go on in another file.
        while (paths := self.existing()) != self.paths:
            self.close()
            files, self.paths = [self._held.enter_context(self._open(p)) for p in paths], paths
            if not all(map(lock, files)):
                return False
        if files:
            contents = ((bytearray(_content_of(file)), file) for file in files)
            self._content, self.file = max(contents, key=lambda pair: _worth(pair[0]))
        return bool(files)

    def _open(self, path: str) -> File:
        try:
            return self._machine.system.open(path, write=True)
        except OSError:
            return self._machine.system.open(path)  # its filesystem may have become read-only

    @property
    def is_whole(self) -> bool:
        return b"\0" not in self._content

    def records(self) -> list[dict[str, Any]] | None:
        """What it says, or None if part of that is lost."""
        with suppress(ValueError):
            if self.is_whole:
                return [json.loads(line) for line in self._content.splitlines()]
        return None

    def add(self, **record: object) -> None:
        line = json.dumps(record).encode() + b"\n"
        try:
            self.file.write(len(self._content), line)
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise  # a limit on this process, which would be the same in any place
            self._carry_on(line)
        else:
            self._content += line

    def _carry_on(self, line: bytes) -> None:
        """Lack of room must not stop a write elsewhere, or the removal that would make some."""
        full, end = self.file, len(self._content) + len(line)
        if self.is_whole:
            with suppress(NoRoom, OSError):
                self._machine.private.with_room(INTENT_LOGS, lambda to: self._move(to, line))
        try:
            full.truncate(end + 1)  # a hole takes no space, and marks that file as incomplete
        except OSError:
            if self.file is full:
                raise
            self.paths.remove(full.path)  # it does not show that the log went on
        self._content += bytes(len(line) + 1) if self.file is full else line

    def _move(self, directory: str, line: bytes) -> None:
        file = self._machine.system.create(f"{directory}/{self.name}", 0o600)
        try:
            wait_for_lock([file], lambda: None)
            file.write(0, bytes(self._content) + line)
        except (OSError, FarhandError):
            discard(self._machine, file.path)
            file.close()
            raise
        self.file = self._held.enter_context(file)
        self.paths.append(file.path)


def _content_of(file: File) -> bytes:
    """A line cut short by a kill was never acted on, and the next one overwrites it."""
    content = file.read(0, _MAX_LOG_BYTES)
    return content if b"\0" in content else content[: content.rfind(b"\n") + 1]


def _worth(content: bytearray) -> tuple[bool, int]:
    """A whole copy outranks one with a hole, which outranks an empty one."""
    return bool(content) and b"\0" not in content, len(content)


def inode_marker(identity: str) -> str:
    """The name of a link to the log of an unfinished in-place write, found by the file's inode."""
    return f"{INTENT_LOGS}/inode-{identity}"


def markers_of(machine: Machine, log_name: str, identity: str) -> list[str]:
    """This mutation's markers for a file. One for the same file can also be a later mutation's."""
    own = []
    for marker in machine.private.find(inode_marker(identity)):
        with suppress(FileNotFoundError):
            if machine.system.readlink(marker) == log_name:
                own.append(marker)
    return own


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
