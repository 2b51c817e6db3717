"""Following a path's links without touching a mount that has stopped answering."""

from __future__ import annotations

import os
from collections.abc import Callable

from farhand.worker.system.primitives import MAX_LINKS, System, kind_of


def stall_on_the_way(
    system: System, stalled_over: Callable[[str], str | None], path: str
) -> str | None:
    """It looks at one name at a time, since a look beyond a link would follow it."""
    here, names, links = "/", path.split("/")[::-1], 0
    while names and links < MAX_LINKS:
        step = os.path.normpath(os.path.join(here, names.pop()))
        if stalled := stalled_over(step):
            return stalled
        (found,) = system.stat_each([step])
        if found is None or kind_of(found.mode) != "symlink":
            here = step
            continue
        target, links = system.readlink(step), links + 1
        here = "/" if target.startswith("/") else here
        names += target.split("/")[::-1]
    return None
