"""Running as a systemd service: socket activation, readiness and the watchdog."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio

from farhand.daemon import logs
from farhand.protocol import codec, platforms
from farhand.protocol.errors import FarhandError

_FIRST_PASSED_FD = 3
_RECEIVE_BYTES = 1 << 20
_CLIENT_SECONDS = 0.5


def _is_activated() -> bool:
    own = os.environ.get("LISTEN_PID") == str(os.getpid())
    return own and os.environ.get("LISTEN_FDS", "0") != "0"


def _passed_listener() -> socket.socket:
    listener = socket.socket(fileno=_FIRST_PASSED_FD)
    listener.set_inheritable(False)
    is_file = isinstance(listener.getsockname(), str)
    if not (is_file and listener.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)):
        raise FarhandError("config", "the socket unit needs ListenStream=PATH, and Accept=no")
    return listener


class Systemd:
    """Takes systemd's variables out of the environment, so that no child inherits them."""

    def __init__(self) -> None:
        self.listener = _passed_listener() if _is_activated() else None
        prefixes = ("LISTEN_", "WATCHDOG_", "NOTIFY_SOCKET")
        env = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(prefixes)}
        own_pid = str(os.getpid())
        self._address = env.get("NOTIFY_SOCKET", "")
        watched = env.get("WATCHDOG_PID", own_pid) == own_pid
        self._watchdog_seconds = int(env.get("WATCHDOG_USEC", "0")) / 1e6 if watched else 0

    def notify(self, state: str) -> None:
        if self._address:
            address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                manager.setblocking(False)
                manager.sendto(state.encode(), address)

    async def feed_watchdog(self) -> None:
        while self._watchdog_seconds:
            self.notify("WATCHDOG=1")
            await trio.sleep(self._watchdog_seconds / 3)


@contextmanager
def explaining_failure() -> Iterator[None]:
    """Tell the clients queued at systemd's socket why the daemon failed.

    They would otherwise wait while it is started again and again, and then learn nothing.
    """
    if not _is_activated():
        yield
        return
    with socket.socket(fileno=os.dup(_FIRST_PASSED_FD)) as listener:
        try:
            yield
        except Exception as error:
            reason = error if isinstance(error, (FarhandError, OSError)) else logs.where(error)
            _turn_away(listener, FarhandError("config", f"the daemon did not start: {reason}"))
            raise


def _turn_away(listener: socket.socket, error: FarhandError) -> None:
    listener.setblocking(False)
    with suppress(OSError):  # which ends the loop when nobody is left
        while True:
            with listener.accept()[0] as client, suppress(OSError):
                if platforms.peer_uid(client) == os.getuid():
                    client.settimeout(_CLIENT_SECONDS)
                    for request_id in _request_ids(client) or [None]:
                        client.sendall(codec.encode(codec.REPLY, request_id, error.to_wire(), None))


def _request_ids(client: socket.socket) -> list[int | None]:
    """Of what the client has sent so far. Any msgpack-rpc library shows a reply to one of those."""
    with suppress(TimeoutError, FarhandError):
        messages = codec.Decoder().feed(client.recv(_RECEIVE_BYTES))
        return [message[1] for message in messages if message[0] == codec.REQUEST]
    return []
