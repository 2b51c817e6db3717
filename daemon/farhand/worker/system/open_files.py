"""Room under the limit on open files, for a worker that carries many connections.

Commands inherit the worker's limit, and some misbehave under a high one. So it is raised only while
connections need it.
"""

from __future__ import annotations

import errno
import os
import resource
from contextlib import suppress
from threading import Lock

_RAISED_LIMIT = 10_240  # the most that macOS allows
_RESERVED = 8  # descriptors that are kept for other calls, where the limit cannot be raised
_USUAL_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
_lock = Lock()
_users: set[object] = set()


def require_room(user: object, descriptor: int) -> None:
    """`descriptor` is new, so all lower ones are in use. Raises OSError if too few are left."""
    if descriptor < _USUAL_LIMIT // 2 or _USUAL_LIMIT == resource.RLIM_INFINITY:
        return
    with _lock:
        _users.add(user)
        if descriptor >= _set_limit(max(_USUAL_LIMIT, _RAISED_LIMIT)) - _RESERVED:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))


def release_room(user: object) -> None:
    with _lock:
        if user in _users:
            _users.remove(user)
            if not _users:
                _set_limit(_USUAL_LIMIT)


def _set_limit(wanted: int) -> int:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
