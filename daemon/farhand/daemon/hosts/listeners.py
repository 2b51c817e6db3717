"""Listening on this machine's loopback, and on nothing else."""

import errno
import os
import resource
import socket
from collections.abc import Collection
from contextlib import ExitStack, suppress

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.tunnel import LOOPBACKS

_BACKLOG = 4096
_NO_IPV6 = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT, errno.EPROTONOSUPPORT)
_ANY_PORT_ATTEMPTS = 10
_RESERVED_DESCRIPTORS = 16  # for clients, logins and the journal


def listen_on(port: int) -> list[socket.socket]:
    """On that port and no other."""
    try:
        return _listen(port)
    except OSError as error:
        code = "permission_denied" if isinstance(error, PermissionError) else "busy"
        reason = os.strerror(error.errno or 0)
        raise FarhandError(
            code, f"cannot listen on this machine's port {port}: {reason}"
        ) from error


def listen_preferring(port: int, avoided: Collection[int]) -> list[socket.socket]:
    """On that port if it is free, and otherwise on any."""
    for candidate in (*([] if port in avoided else [port]), *[0] * _ANY_PORT_ATTEMPTS):
        with suppress(OSError):
            listeners = _listen(candidate)
            if listeners[0].getsockname()[1] not in avoided:
                return listeners
            for listener in listeners:
                listener.close()
    raise FarhandError("busy", "cannot listen on any port of this machine")


def _listen(port: int) -> list[socket.socket]:
    """Both addresses are taken, so that `localhost` cannot lead to another program."""
    listeners = []
    with ExitStack() as opened:
        for family, address in LOOPBACKS:
            try:
                listener = socket.create_server((address, port), family=family, backlog=_BACKLOG)
            except OSError as error:
                if family == socket.AF_INET6 and error.errno in _NO_IPV6:
                    continue
                raise
            listeners.append(opened.enter_context(listener))
            listener.setblocking(False)
            port = listener.getsockname()[1]
        opened.pop_all()
    return listeners


def accept_leaving_room(listener: socket.socket) -> socket.socket:
    """Raises BlockingIOError if nobody waits, and OSError if descriptors are running out."""
    lowest_free = os.dup(listener.fileno())
    os.close(lowest_free)
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if 0 <= limit <= lowest_free + _RESERVED_DESCRIPTORS:
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
    return listener.accept()[0]
