"""Running as a systemd service: socket activation, readiness and the watchdog."""

import os
import socket
from contextlib import suppress

import trio

_FIRST_PASSED_FD = 3


class Systemd:
    """Takes systemd's variables out of the environment, so that no child inherits them."""

    def __init__(self) -> None:
        prefixes = ("LISTEN_", "WATCHDOG_", "NOTIFY_SOCKET")
        env = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(prefixes)}
        own_pid = str(os.getpid())
        self.listener: socket.socket | None = None
        if env.get("LISTEN_PID") == own_pid and env.get("LISTEN_FDS", "0") != "0":
            self.listener = socket.socket(fileno=_FIRST_PASSED_FD)
            self.listener.set_inheritable(False)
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
