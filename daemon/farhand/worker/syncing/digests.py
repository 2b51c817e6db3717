"""Digests of whole files, remembered for as long as a file is seen to be untouched.

Up to `HASHED_BYTES`, a file's digest is also its version.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from hashlib import sha256
from typing import Any

from farhand.worker.calls.call import Call
from farhand.worker.system.primitives import Stat, kind_of
from farhand.worker.system.versions import is_settled, version_of_bytes

from .tables import Table

_SECOND_NS = 10**9
_FETCHED_BYTES = 1 << 16  # a host with only sh hashes a larger file itself


def digest_of_link(target: str) -> str:
    return version_of_bytes(os.fsencode(target))


def digest_of(call: Call, real: str, found: Stat) -> str:
    """Of a file's first `found.size` bytes, or of a link. Empty for anything else."""
    if kind_of(found.mode) == "symlink":
        return digest_of_link(call.system.readlink(real))
    if kind_of(found.mode) != "file":
        return ""
    if not call.system.native and found.size > _FETCHED_BYTES:
        argv = ("/bin/sh", "-c", 'sha256sum <"$0"', real)
        status, answer, _ = call.machine.run(argv, seconds=call.remaining(3600), check=call.check)
        if status == 0 and len(answer) > 64:
            return answer[:32].decode(errors="replace")
    digest = sha256()
    with call.system.open(real) as file:
        for offset in range(0, found.size, 1 << 20):
            call.check()
            digest.update(file.read(offset, min(1 << 20, found.size - offset)))
    return digest.hexdigest()[:32]


def host_time_ns(call: Call) -> int:
    """Zero if the host does not say."""
    if call.system.native:
        return time.time_ns()
    with suppress(OSError, ValueError):
        return int(call.machine.run(("/bin/sh", "-c", "date +%s"), seconds=30)[1]) * _SECOND_NS
    return 0


def stamp_of(found: Stat) -> list[int]:
    """No program can change a file and keep this, since none can set the change time."""
    return [found.inode, found.size, found.mtime_ns, found.ctime_ns]


class Digests:
    """Of the files in one directory."""

    def __init__(self, call: Call, directory: str) -> None:
        self._directory = directory
        self._known = Table(call, "digests", directory).load().rows
        self._learned: dict[str, list[Any] | None] = {}

    def of(self, call: Call, name: str, found: Stat, now_ns: int) -> str:
        """`now_ns` is the host's time at some moment before `found` was read."""
        stamp, known = stamp_of(found), self._known.get(name, [])
        if known[1:] == stamp:
            return str(known[0])
        digest = digest_of(call, os.path.join(self._directory, name), found)
        if digest and is_settled(found.ctime_ns, now_ns):
            self._learned[name] = [digest, *stamp]
        return digest

    def keep_only(self, names: list[str]) -> None:
        self._learned.update(dict.fromkeys(self._known.keys() - names))

    def save(self, call: Call) -> None:
        Table(call, "digests", self._directory).update(self._learned)
        self._learned = {}
