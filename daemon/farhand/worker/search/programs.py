"""Running the programs that speed a search up. None of them is trusted to work."""

from __future__ import annotations

import os
import re
import time
from weakref import WeakKeyDictionary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from farhand.worker.calls.call import Call
    from farhand.worker.system.machine import Machine

_PROBE_SECONDS = 3
_REMEMBER_SECONDS = 60
_REAP_SECONDS = 1
_STDERR_BYTES = 4 << 20
_ARGUMENT_BYTES = 100_000  # for one command: below what any system allows
_FIRST_BATCH = 128
_COMPLAINT = re.compile(r"(?:rg: |\[fd error\]: )?\./(.+): ([^:]+) \(os error \d+\)")
_known: WeakKeyDictionary[Machine, dict[str, tuple[float, str | None]]] = WeakKeyDictionary()


class Unusable(Exception):
    """A program failed, or its answer cannot be relied on. Something slower must do the job."""


def reason_for(error: OSError) -> str:
    """Why one path or program failed, which a search survives. A lost host is raised again."""
    if isinstance(error, ConnectionError):
        raise error
    return error.strerror or str(error)


def usable(call: Call, names: Sequence[str], banner: str, oldest: tuple[int, int]) -> str | None:
    """The first of these programs that says it is `banner`, in version `oldest` or later."""
    known = _known.setdefault(call.machine, {})
    if banner not in known or known[banner][0] < time.monotonic():
        paths = filter(None, map(call.machine.program, names))
        found = next((path for path in paths if _version(call, path, banner) >= oldest), None)
        known[banner] = (time.monotonic() + _REMEMBER_SECONDS, found)
    return known[banner][1]


def _version(call: Call, path: str, banner: str) -> tuple[int, int]:
    try:
        status, said, _ = call.machine.run(
            [path, "--version"], seconds=_PROBE_SECONDS, env=_environment(call), check=call.check
        )
    except OSError as error:
        status, said = 1, reason_for(error).encode()
    found = re.match(banner + r"\w* (\d{1,9})\.(\d{1,9})", said.decode("latin-1"))
    return (int(found[1]), int(found[2])) if found and status == 0 else (0, 0)


def _environment(call: Call) -> dict[str, str]:
    # With no home they read no personal ignore files, which `sources` applies in one way for all.
    path = call.machine.environment.get("PATH", os.defpath)
    return {"PATH": path, "HOME": "/dev/null", "LC_ALL": "C", "GIT_CONFIG_SYSTEM": "/dev/null"}


class Run:
    """A running program. Leaving the `with` block kills it if it has not ended."""

    def __init__(self, call: Call, argv: Sequence[str], cwd: str) -> None:
        self._call = call
        self.stderr = bytearray()
        self.status: int | None = None
        try:
            self._process = call.system.spawn(argv, cwd=cwd, env=_environment(call))
        except OSError as error:
            raise Unusable(reason_for(error)) from error
        self._process.end_input()

    def chunks(self) -> Iterator[bytes]:
        while self.status is None:
            self._call.check()
            out, err = self._process.poll(self._call.remaining(0.05))
            self.status = self._process.status()
            self.stderr += err
            if len(self.stderr) > _STDERR_BYTES:
                raise Unusable
            if out:
                yield out

    def output(self, most_bytes: int) -> bytes:
        pieces = []
        for chunk in self.chunks():
            pieces.append(chunk)
            most_bytes -= len(chunk)
            if most_bytes < 0:
                raise Unusable
        return b"".join(pieces)

    def paths(self, most_bytes: int) -> list[bytes]:
        """Output that is a list of `./path`, each ended by NUL; without the `./`."""
        output = b"\0" + self.output(most_bytes)
        if not output.endswith(b"\0") or output.count(b"\0./") != output.count(b"\0") - 1:
            raise Unusable
        return output[:-1].split(b"\0./")[1:]

    def complaints(self, fine: Sequence[int]) -> dict[str, str]:
        """The paths that fd or rg could not read, and why. Any other trouble is `Unusable`."""
        found = {}
        for line in self.stderr.decode(errors="replace").split("\n")[:-1]:
            complaint = _COMPLAINT.fullmatch(line)
            if not complaint or "\ufffd" in line:
                raise Unusable
            found[complaint[1]] = complaint[2]
        if self.status not in fine and not (found and self.status == 2):
            raise Unusable
        return found

    def close(self) -> None:
        process = self._process
        if process.status() is None:
            process.kill()
            deadline = time.monotonic() + _REAP_SECONDS
            while self._call.system.native and time.monotonic() < deadline:
                process.poll(0.05)  # a pipe left open would be handed to a process of its own
                if process.status() is not None:
                    break
        process.close()

    def __enter__(self) -> Run:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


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
