"""What a copy or a sync is told about one name in its source."""

from __future__ import annotations

import stat
from typing import TYPE_CHECKING

from farhand.worker.system.primitives import Stat, kind_of

from .call import Call

if TYPE_CHECKING:
    from farhand.worker.contract import copy_operations


def describe(call: Call, name: str, real: str, found: Stat | None) -> copy_operations.Entry:
    if found is None or kind_of(found.mode) == "other":
        return {"name": name, "problem": f"{real} is not a readable file, directory or link"}
    entry: copy_operations.Entry = {
        "name": name,
        "type": kind_of(found.mode),
        "size": found.size,
        "mode": stat.S_IMODE(found.mode),
        "mtime_ns": found.mtime_ns,
    }
    if entry["type"] == "symlink":
        entry["target"] = call.system.readlink(real)
    return entry
