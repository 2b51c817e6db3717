"""The files that a history does not keep, or does not show."""

from __future__ import annotations

import os
import time

from farhand.protocol.errors import HISTORY_OFF
from farhand.worker.calls.call import Call
from farhand.worker.calls.paths import is_named_by
from farhand.worker.contract.files import is_within
from farhand.worker.system.mounts import mount_holding

from .store import Store

_IN_MEMORY = (b"tmpfs", b"ramfs", b"devtmpfs", b"hugetlbfs", b"rootfs", b"mqueue")
_ENCRYPTED = (b"ecryptfs", b"fuse.gocryptfs", b"fuse.encfs", b"fuse.cryfs")
_MEMORY_ONLY = "it is on a filesystem that is only in memory"
_REMEMBERED_SECONDS = 1  # a device's number is used again once it is unmounted
_filesystems: dict[int, tuple[float, bytes]] = {}


def why_excluded(call: Call, store: Store, real: str, *, above: str | None = None) -> str:
    """Empty if the history may keep what is at this path.

    `above` is the nearest directory that exists, if the caller knows it.
    """
    if call.context.history is not None and is_named_by(call, call.context.history.skip, real):
        return HISTORY_OFF
    if is_within(real, os.path.dirname(store.root)):
        return "it is part of the history"
    if real.startswith(("/proc/", "/sys/")):
        return _MEMORY_ONLY
    real = above or real
    while (found := call.system.stat_each([real])[0]) is None:
        real = os.path.dirname(real)
    filesystem = _filesystem(call, real, found.device)
    if filesystem in _IN_MEMORY:
        return _MEMORY_ONLY
    if filesystem in _ENCRYPTED and os.stat(store.root).st_dev != found.device:
        return "it is on an encrypted filesystem, and the history is not"
    return ""


def is_hidden(call: Call, real: str) -> bool:
    """No seal vouches for what a file held before."""
    guard = call.guard
    return guard.restricts_reading and (guard.is_sealed(real) or guard.hides(real, real))


def unreadable(error: OSError) -> str:
    return f"it could not be read: {error.strerror}"


def _filesystem(call: Call, real: str, device: int) -> bytes:
    expires, filesystem = _filesystems.get(device, (0.0, b""))
    if time.monotonic() > expires:
        if call.system.kernel == "FreeBSD":
            filesystem = _by_df(call, real)
        else:
            mount = mount_holding(call.system.mount_table(), real)
            filesystem = b"" if mount is None else mount.filesystem
        _filesystems[device] = time.monotonic() + _REMEMBERED_SECONDS, filesystem
    return filesystem


def _by_df(call: Call, real: str) -> bytes:
    """FreeBSD has no table of mounts to read. The type is the second column of the second row."""
    rows = call.machine.run(("/bin/df", "-T", os.path.dirname(real)), seconds=5)[1].splitlines()
    return b"".join(b"".join(rows[1:2]).split()[1:2])
