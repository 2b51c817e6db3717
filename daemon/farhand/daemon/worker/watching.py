"""The watch tool. It polls, which works on any filesystem, and is prodded after mutations."""

from __future__ import annotations

import time

from .paths import TEMPORARY_PREFIX, locate
from .reading import open_source
from .system import kind_of
from .versions import ABSENT, version_of_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from .call import Call
    from .paths import Place
    from .system import Stat

_POLL_SECONDS = 0.25
# Timestamps are coarse, so for this long after a change another can leave them as they are.
_UNSETTLED_SECONDS = 2.5
_MAX_EXAMINED_ENTRIES = 2000


def watch(call: Call, *, path: str) -> NoReturn:
    seen: Stat | None = None
    seen_at, reported = 0.0, None
    while True:
        call.seal_cache.clear()
        place = locate(call, path)
        try:
            found = call.system.stat(place.real)
            if found != seen:
                seen, seen_at = found, time.monotonic()
            kind = kind_of(found.mode)
            if kind == "directory" or time.monotonic() - seen_at < _UNSETTLED_SECONDS:
                state: tuple[str | None, str] = (kind, _version(call, place, found))
        except (FileNotFoundError, NotADirectoryError):
            seen, state = None, (None, ABSENT)
        if state != reported:
            reported = state
            call.emit({"path": place.path, "type": state[0], "version": state[1]})
        call.pause(_POLL_SECONDS)


def _version(call: Call, place: Place, found: Stat) -> str:
    if kind_of(found.mode) == "file":
        with open_source(call, place) as source:
            return source.version
    if kind_of(found.mode) != "directory":
        return version_of_bytes(repr(found).encode())
    names = sorted(
        name
        for name, _ in call.system.entries(place.real)
        if not name.startswith(TEMPORARY_PREFIX)
        and not call.guard.hides(call, f"{place.path}/{name}", f"{place.real}/{name}")
    )
    examined = [f"{place.real}/{name}" for name in names[:_MAX_EXAMINED_ENTRIES]]
    # A subdirectory's times would tell of changes further down, which may be denied.
    stats = [s for s in call.system.stat_each(examined) if s and kind_of(s.mode) != "directory"]
    return version_of_bytes(ascii((names, stats)).encode())
