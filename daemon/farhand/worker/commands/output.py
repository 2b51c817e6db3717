"""A command's output, kept in bounded memory: its tail, and a private file with all of it."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from farhand.worker.contract.limits import MAX_BYTES, MAX_FAILURE_BYTES, MAX_LINES
from farhand.worker.contract.shown_size import MAX_SHOWN_SIZE, fitting_end
from farhand.worker.system.machine import Machine
from farhand.worker.system.primitives import File
from farhand.worker.system.private import NoRoom

from .redrawing import redraw

if TYPE_CHECKING:
    from farhand.protocol import results

_FULL_OUTPUT_BYTES = 64 << 20
# Over sh the output has crossed the link once, and must cross it again to be kept.
_FULL_OUTPUT_BYTES_OVER_SH = 4 << 20
_KEPT_FILES = 32


class Tail:
    """With `redraws`, a carriage return starts its line again, as on a terminal."""

    def __init__(self, *, redraws: bool) -> None:
        self.size = 0
        self._redraws = redraws
        self._newlines = 0
        self._recent = b""

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._newlines += data.count(b"\n")
        recent = self._recent + data
        # One byte more than the cap, to tell whether the cap falls at the start of a line.
        self._recent = (redraw(recent) if self._redraws else recent)[-MAX_BYTES - 1 :]

    @property
    def lines(self) -> int:
        return self._newlines + (self._recent[-1:] not in (b"", b"\n"))

    def text(
        self, max_bytes: int = MAX_BYTES, max_lines: int = MAX_LINES, room: int = MAX_SHOWN_SIZE
    ) -> tuple[str, bool]:
        """The last whole lines within the caps, and whether anything was left out."""
        shown = redraw(self._recent + b"\n")[:-1] if self._redraws else self._recent
        data = shown.decode(errors="replace").encode()
        if self._redraws and (fitting := fitting_end(data.decode(), room).encode()) != data:
            max_bytes = min(max_bytes, len(fitting))
        cut = max(len(data), len(self._recent)) > max_bytes
        if len(data) > max_bytes:
            newline = data.find(b"\n", len(data) - max_bytes - 1, len(data) - 1)
            data = data[newline + 1 :] if newline >= 0 else data[-max_bytes:]
        if self.lines > max_lines:
            cut = True
            kept = max_lines + data.endswith(b"\n")
            data = b"\n".join(data.split(b"\n")[-kept:])
        return data.decode(errors="ignore"), cut


class Capture:
    def __init__(self, machine: Machine, *, for_model: bool) -> None:
        self.stdout, self.stderr = Tail(redraws=for_model), Tail(redraws=for_model)
        self._for_model = for_model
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

    def saved(self) -> tuple[str | None, int]:
        """Put the output so far in the file. Returns its path, and how many bytes it has."""
        if self._pending:
            self._save()
        return self._file.path if self._file else None, self._saved

    def _save(self) -> None:
        data = bytes(self._pending[: self._room - self._saved])
        self._pending.clear()
        try:
            if self._file is None:
                self._file = self._machine.private.with_room("output", partial(self._create, data))
            else:
                self._file.write(self._saved, data)
            self._saved += len(data)
        except (OSError, NoRoom):
            self._room = self._saved  # a full disk costs the copy, not the command

    def _create(self, data: bytes, directory: str) -> File:
        system = self._machine.system
        paths = [f"{directory}/{name}" for name, _ in system.entries(directory)]
        ages = [
            (found.mtime_ns, path) for path, found in zip(paths, system.stat_each(paths)) if found
        ]
        for _, path in sorted(ages)[: 1 - _KEPT_FILES]:
            with suppress(FileNotFoundError):
                system.unlink(path)
        file = system.create(f"{directory}/{os.urandom(6).hex()}.log", 0o600)
        try:
            file.write(0, data)
        except OSError:
            file.close()
            system.unlink(file.path)
            raise
        return file

    def finish(self, *, failed: bool) -> results.Output:
        # A model is shown both streams as one text, so they share the caps.
        shares = 2 if self._for_model and self.stdout.size and self.stderr.size else 1
        max_bytes = MAX_FAILURE_BYTES if self._for_model and failed else MAX_BYTES
        caps = max_bytes // shares, MAX_LINES // shares, MAX_SHOWN_SIZE // shares
        (stdout, stdout_cut), (stderr, stderr_cut) = (
            self.stdout.text(*caps),
            self.stderr.text(*caps),
        )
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
