"""The upward tool, by which an editor finds the root of a project in one call."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.paths import locate
from farhand.worker.system.primitives import kind_of

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results

_MAX_FOUND = 10_000
_WILDCARD = re.compile(r"[*?[]")


@implements(lambda: methods.UPWARD)
def upward(call: Call, request: requests.Upward) -> results.UpwardResult:
    location = locate(call, request.path)
    path = os.path.normpath(location.path)
    plain = [name for name in request.names if not _WILDCARD.search(name)]
    patterns = [name for name in request.names if _WILDCARD.search(name)]
    candidates: list[tuple[str, str]] = []
    for directory in _directories(path):
        call.check()
        names = dict.fromkeys([*plain, *_matching(call, directory, patterns)])
        candidates += [(directory, name) for name in names]
    # On a host that has only sh, these take one round trip together.
    stats = (
        call.system.stat_each([os.path.join(*each) for each in candidates]) if candidates else []
    )
    found: list[results.Marker] = []
    for (directory, name), stat in zip(candidates, stats):
        if stat and len(found) < _MAX_FOUND and _is_shown(call, os.path.join(directory, name)):
            found.append({"directory": directory, "name": name, "type": kind_of(stat.mode)})
    return {"path": path, "real_path": location.real, "found": found}


def _directories(path: str) -> list[str]:
    directories = [path]
    while directories[-1] != "/":
        directories.append(os.path.dirname(directories[-1]))
    return directories


def _matching(call: Call, directory: str, patterns: list[str]) -> list[str]:
    names: list[str] = []
    if patterns:
        with suppress(OSError):  # it may be closed to this user, or not yet exist
            names = sorted(name for name, _ in call.system.entries(directory))
    return [name for name in names if any(fnmatchcase(name, each) for each in patterns)][
        :_MAX_FOUND
    ]


def _is_shown(call: Call, path: str) -> bool:
    if call.guard.restricts_reading:
        try:
            locate(call, path, follow=False)
        except (FarhandError, OSError):
            return False
    return True
