"""A command's output, kept in bounded memory: its tail, and a private file with all of it."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from farhand.worker.contract.limits import MAX_BYTES, MAX_LINES
from farhand.worker.system.machine import Machine
from farhand.worker.system.primitives import File

if TYPE_CHECKING:
    from farhand.protocol import results

_FULL_OUTPUT_BYTES = 64 << 20
# Over sh the output has crossed the link once, and must cross it again to be kept.
_FULL_OUTPUT_BYTES_OVER_SH = 4 << 20
_KEPT_FILES = 32


class Tail:
    def __init__(self) -> None:
        self.size = 0
        self._newlines = 0
        self._recent = b""

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._newlines += data.count(b"\n")
        # One byte more than the cap, to tell whether the cap falls at the start of a line.
        self._recent = (self._recent + data[-MAX_BYTES - 1 :])[-MAX_BYTES - 1 :]

    @property
    def lines(self) -> int:
        return self._newlines + (self._recent[-1:] not in (b"", b"\n"))

    def text(self) -> tuple[str, bool]:
        """The last whole lines within the caps, and whether anything was left out."""
        data = self._recent.decode(errors="replace").encode()
        cut = len(data) > MAX_BYTES
        if cut:
            newline = data.find(b"\n", len(data) - MAX_BYTES - 1, len(data) - 1)
            data = data[newline + 1 :] if newline >= 0 else data[-MAX_BYTES:]
        if self.lines > MAX_LINES:
            cut = True
            kept = MAX_LINES + data.endswith(b"\n")
            data = b"\n".join(data.split(b"\n")[-kept:])
        return data.decode(errors="ignore"), cut


class Capture:
    def __init__(self, machine: Machine) -> None:
        self.stdout, self.stderr = Tail(), Tail()
        self._machine = machine
        self._room = _FULL_OUTPUT_BYTES if machine.system.native else _FULL_OUTPUT_BYTES_OVER_SH
        self._pending = bytearray()
        self._file: File | None = None
        self._saved = 0

    def add(self, stdout: bytes, stderr: bytes) -> None:
        self.stdout.add(stdout)
        self.stderr.add(stderr)
        if self._saved < self._room:
            self._pending += stdout + stderr
            if len(self._pending) > 4 * MAX_BYTES:
                self._save()

    def _save(self) -> None:
        data = bytes(self._pending[: self._room - self._saved])
        self._pending.clear()
        try:
            if self._file is None:
                self._file = self._create()
            self._file.write(self._saved, data)
            self._saved += len(data)
        except OSError:
            self._room = self._saved  # a full disk costs the copy, not the command

    def _create(self) -> File:
        system, directory = self._machine.system, self._machine.private_subdirectory("output")
        paths = [f"{directory}/{name}" for name, _ in system.entries(directory)]
        ages = [
            (found.mtime_ns, path) for path, found in zip(paths, system.stat_each(paths)) if found
        ]
        for _, path in sorted(ages)[: 1 - _KEPT_FILES]:
            with suppress(FileNotFoundError):
                system.unlink(path)
        return system.create(f"{directory}/{os.urandom(6).hex()}.log", 0o600)

    def finish(self) -> results.Output:
        (stdout, stdout_cut), (stderr, stderr_cut) = self.stdout.text(), self.stderr.text()
        size = self.stdout.size + self.stderr.size
        if (stdout_cut or stderr_cut) and self._pending:
            self._save()
        if self._file is not None:
            self._file.close()
        return {
            "stdout": stdout,
            "stderr": stderr,
            "truncated": stdout_cut or stderr_cut,
            "total_lines": self.stdout.lines + self.stderr.lines,
            "total_bytes": size,
            "full_output_path": self._file.path if self._file else None,
            "full_output_complete": self._file is not None and self._saved == size,
        }
