"""Giving a restored file back to its owner."""

from __future__ import annotations

import os
import stat
from contextlib import suppress


def give_owner(path: str, owner: tuple[int, int] | None, mode: int | None) -> int | None:
    """As far as this account may. Returns `mode`, less what the wrong user or group would gain."""
    if owner is None:
        return mode
    for ids in ((owner[0], -1), (-1, owner[1])):
        with suppress(OSError):
            os.lchown(path, *ids)
    found = os.lstat(path)
    if mode is not None and found.st_uid != owner[0]:
        mode &= ~stat.S_ISUID
    if mode is not None and found.st_gid != owner[1]:
        mode &= ~(stat.S_ISGID | stat.S_IRWXG) | (mode & stat.S_IRWXO) << 3
    return mode
