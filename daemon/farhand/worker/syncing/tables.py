"""What a worker remembers about the names in one directory, kept among its private files.

A table is a file of JSON lines, named after the directory's resolved path. The first line gives the
format. Each later one maps names to rows, or to null to forget them, and outranks those before it.
So a change costs one append, and a line that a crash cut short loses only itself.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any, Dict, List

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call
from farhand.worker.commit.intent_log import discard, wait_for_lock
from farhand.worker.system.machine import Machine
from farhand.worker.system.primitives import File, identity_of, kind_of
from farhand.worker.system.private import NoRoom

Rows = Dict[str, List[Any]]
FORMAT = 1
_HEADER_BYTES = 1 << 15  # enough for the longest path, with every byte escaped
_SPARE_ROWS = 64  # outdated rows that are never worth a rewrite


class Table:
    """`rows` is empty until `load`."""

    def __init__(self, call: Call, subject: str, directory: str) -> None:
        self.rows: Rows = {}
        self._call = call
        self._subject = subject
        self._directory = directory
        self._name = sha256(os.fsencode(directory)).hexdigest()[:32]

    def load(self) -> Table:
        """Read it, and rewrite it if most of it is outdated."""
        system = self._call.system
        # After a spell with a full home there can be two, of which the older would mislead.
        paths = self._call.machine.private.find(f"{self._subject}/{self._name}")
        with suppress(OSError):
            if len(paths) > 1:
                paths.sort(key=lambda path: system.stat(path).mtime_ns)
            for path in paths:
                with system.open(path) as file:
                    stored = self._read(file)
                    if stored > 2 * len(self.rows) + _SPARE_ROWS and file.try_lock():
                        self._rewrite(file)
        return self

    def _read(self, file: File) -> int:
        """Returns how many rows the file has."""
        stored = 0
        for line in file.read(0, file.opened.size).splitlines():
            try:
                fields = json.loads(line)
                if fields.get("format", FORMAT) > FORMAT:
                    raise FarhandError(
                        "config", f"{file.path} is from a newer farhand; upgrade this one"
                    )
                rows = fields.get("rows", {})
                self._apply({n: r for n, r in rows.items() if r is None or isinstance(r, list)})
                stored += len(rows)
            except (ValueError, AttributeError, TypeError, RecursionError):
                continue  # a damaged line
        return stored

    def _apply(self, changes: Mapping[str, list[Any] | None]) -> None:
        for name, row in changes.items():
            if row is None:
                self.rows.pop(name, None)
            else:
                self.rows[name] = row

    def _rewrite(self, file: File) -> None:
        system, new = self._call.system, f"{file.path}.new"
        if system.stat(file.path) == file.opened:  # nothing was added since it was read
            discard(self._call.machine, new)
            with system.create(new, 0o600) as fresh:
                fresh.write(0, self._header() + _line(self.rows))
            system.rename(new, file.path)

    def _header(self) -> bytes:
        return json.dumps({"format": FORMAT, "directory": self._directory}).encode()

    def update(self, changes: Mapping[str, list[Any] | None]) -> None:
        """A host with no room for it goes without, which only makes the next sync more careful."""
        if changes:
            self._apply(changes)
            with suppress(OSError, NoRoom):
                self._call.machine.private.with_room(
                    self._subject, lambda place: self._append(place, _line(changes))
                )

    def _append(self, place: str, line: bytes) -> None:
        system, path = self._call.system, f"{place}/{self._name}"
        while True:
            try:
                file = system.open(path, write=True)
            except FileNotFoundError:
                try:
                    file = system.create(path, 0o600)
                except FileExistsError:
                    continue
            with file:
                # It tells of changes that are made already, so a cancellation must not stop it.
                wait_for_lock([file], lambda: None)
                now = system.stat_or_none(path)
                if now is not None and identity_of(now) == identity_of(file.opened):
                    return file.write(now.size, line if now.size else self._header() + line)

    def remove(self) -> None:
        machine = self._call.machine
        discard(machine, *machine.private.find(f"{self._subject}/{self._name}"))


def state_directory(call: Call) -> str | None:
    """Where farhand keeps its files in the home, these tables among them."""
    private = call.machine.private.directory
    return private and call.system.resolve(os.path.dirname(private))


def is_orphan(machine: Machine, path: str) -> bool:
    """Whether the table at `path` is about a directory that no longer exists."""
    header = machine.system.read_file(path, _HEADER_BYTES).partition(b"\n")[0]
    try:
        found = machine.system.stat(json.loads(header)["directory"])
    except (FileNotFoundError, NotADirectoryError):
        return True
    except (ValueError, LookupError, TypeError, RecursionError):
        return False  # the rows after a damaged header still count
    return kind_of(found.mode) != "directory"


def _line(rows: Mapping[str, list[Any] | None]) -> bytes:
    return b"\n" + json.dumps({"rows": rows}, separators=(",", ":")).encode()
