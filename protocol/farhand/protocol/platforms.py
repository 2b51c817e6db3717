"""What differs between Linux, macOS and FreeBSD for the daemon and its clients."""

from __future__ import annotations

import _socket
import struct
import sys

_IS_LINUX = sys.platform == "linux"
_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_BYTES = 0, 1, 76

MAX_SOCKET_PATH_BYTES = 107 if _IS_LINUX else 103


def peer_uid(connection: _socket.socket) -> int:
    """The user at the other end of a Unix socket."""
    if _IS_LINUX:
        credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    else:
        credentials = connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_BYTES)
    # The uid is the second word of both Linux's ucred and the BSDs' xucred.
    return int(struct.unpack_from("II", credentials)[1])


def raise_descriptor_limit(wanted: int) -> None:
    """Get near to `wanted`. macOS starts at 256, and refuses less than its hard limit suggests."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = wanted if hard < 0 else min(hard, wanted)
    while limit > soft >= 0:
        try:
            return resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
        except (ValueError, OSError):
            limit //= 2
