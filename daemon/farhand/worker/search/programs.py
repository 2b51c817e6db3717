"""Running the programs that speed a search up. Any of them may fail."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Sequence

from farhand.worker.calls.call import Call

_REAP_SECONDS = 1
_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 0.5
_STDERR_BYTES = 4 << 20
_OUTPUT_BYTES = 8 << 20
_ARGUMENT_BYTES = 100_000  # for one command: below what any system allows
_FIRST_BATCH = 128


class ProgramFailed(Exception):
    """A program failed, or its answer cannot be relied on. Something slower must do the job."""


class RunningProgram:
    """Leaving the `with` block kills the program if it has not ended.

    If the program is slow, `diagnosis` is run step by step beside it, and may raise to give it up.
    """

    def __init__(
        self, call: Call, argv: Sequence[str], cwd: str, diagnosis: Iterable[None] = ()
    ) -> None:
        self._call = call
        self._diagnosis = iter(diagnosis)
        self._slow_from = time.monotonic() + _PATIENCE_SECONDS
        self.stderr = bytearray()
        self.status: int | None = None
        # Without a home, rg reads no personal ignore files. `IgnoreLoader` applies those.
        env = {"HOME": "/dev/null", "LC_ALL": "C", "GIT_CONFIG_SYSTEM": "/dev/null"}
        env["PATH"] = call.machine.environment.get("PATH", os.defpath)
        try:
            self._process = call.system.spawn(argv, cwd=cwd, env=env)
        except OSError as error:
            raise ProgramFailed(error.strerror or str(error)) from error
        self._process.end_input()

    def chunks(self) -> Iterator[bytes]:
        while self.status is None:
            self._call.check()
            out, err = self._process.poll(self._call.remaining(_POLL_SECONDS))
            self.status = self._process.status()
            self.stderr += err
            if len(self.stderr) > _STDERR_BYTES:
                raise ProgramFailed
            if out:
                yield out
            elif self.status is None and time.monotonic() > self._slow_from:
                self._diagnose()

    def _diagnose(self) -> None:
        until = time.monotonic() + _POLL_SECONDS
        for _ in self._diagnosis:
            if time.monotonic() > until:
                break

    def output(self, most_bytes: int = _OUTPUT_BYTES) -> bytes:
        pieces = []
        for chunk in self.chunks():
            pieces.append(chunk)
            most_bytes -= len(chunk)
            if most_bytes < 0:
                raise ProgramFailed
        return b"".join(pieces)

    def __enter__(self) -> RunningProgram:
        return self

    def __exit__(self, *_: object) -> None:
        process = self._process
        if process.status() is None:
            process.kill()
            deadline = time.monotonic() + _REAP_SECONDS
            # Closing a process whose pipes are still open would start another to drain them.
            while self._call.system.native and time.monotonic() < deadline:
                process.poll(0.05)
                if process.status() is not None:
                    break
        process.close()


def batches(paths: Iterable[str], most: int = _FIRST_BATCH) -> Iterator[list[str]]:
    """Lists that fit on a command line. They start small, since a search may end early."""
    batch: list[str] = []
    size = 0
    for path in paths:
        batch.append(path)
        size += (len(path) if path.isascii() else 4 * len(path)) + 11
        if len(batch) >= most or size >= _ARGUMENT_BYTES:
            yield batch
            batch, size, most = [], 0, min(most * 4, _ARGUMENT_BYTES)
    if batch:
        yield batch
