"""The extended attributes of a file or directory, as one content for the store.

Only Linux has these calls in Python. There the attributes include the ACL, without which a mode
would give the group all that the ACL gave to any user.
"""

from __future__ import annotations

import json
import os
import stat
import sys
from contextlib import suppress

_DERIVED_FROM_CONTENT = ("security.ima", "security.evm")


def _of(path: str) -> dict[str, str]:
    """The values are in hexadecimal. No link is followed."""
    found = {}
    with suppress(OSError):  # the filesystem has none, or the file cannot be read
        for name in os.listxattr(path, follow_symlinks=False) if sys.platform == "linux" else ():
            if name not in _DERIVED_FROM_CONTENT:
                found[name] = os.getxattr(path, name, follow_symlinks=False).hex()
    return found


def read(real: str) -> bytes:
    """Empty if there are none."""
    return json.dumps(found, sort_keys=True).encode() if (found := _of(real)) else b""


def give(staged: str, content: bytes) -> list[str]:
    """Give it just those that `read` gave, and leave its mode. Returns the names that failed."""
    wanted, present = json.loads(content or b"{}"), _of(staged)
    differing = [n for n in wanted.keys() | present.keys() if wanted.get(n) != present.get(n)]
    if not differing:
        return []
    fd = os.open(staged, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        mode = stat.S_IMODE(os.fstat(fd).st_mode)
        os.fchmod(fd, 0o600)
        # Setting user.* takes write permission, which system.posix_acl_access may take away.
        failed = [n for n in sorted(differing, reverse=True) if not _set(fd, n, wanted.get(n))]
        os.fchmod(fd, mode)
    finally:
        os.close(fd)
    return failed


def _set(fd: int, name: str, value: str | None) -> bool:
    try:
        if value is None:
            os.removexattr(fd, name)
        else:
            os.setxattr(fd, name, bytes.fromhex(value))
    except OSError:
        return False
    return True
