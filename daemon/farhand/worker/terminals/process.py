"""A command whose terminal lasts for one call, as with `ssh -t`."""

from __future__ import annotations

import select
import signal
import threading

from farhand.worker.contract.terminal import Unpacker
from farhand.worker.system.native_process import Waker
from farhand.worker.system.primitives import Process
from farhand.worker.system.pseudoterminal import Pseudoterminal, signal_groups

_END_OF_INPUT = b"\x04"


class TerminalProcess(Process):
    """Its input is messages that hold `keys` or a `size`, and all its output is stdout."""

    def __init__(self, terminal: Pseudoterminal) -> None:
        self._terminal = terminal
        self._messages = Unpacker()
        self._keys = bytearray()
        self._within_line = False
        self._status: int | None = None
        self._waker = Waker()
        threading.Thread(target=self._await_exit, daemon=True).start()

    def _await_exit(self) -> None:
        self._terminal.child.wait()
        self.wake()

    def poll(self, seconds: float) -> tuple[bytes, bytes]:
        terminal = self._terminal
        if (status := terminal.child.returncode) is not None:
            self._status = status
            return terminal.drain(), b""
        poller = select.poll()
        poller.register(self._waker.fd, select.POLLIN)
        if not terminal.has_ended:
            poller.register(terminal.fd, select.POLLIN | select.POLLOUT * bool(self._keys))
        if self._waker.fd in dict(poller.poll(seconds * 1000)):
            self._waker.clear()
        self._type(b"")
        return terminal.read(), b""

    def _type(self, keys: bytes) -> None:
        self._keys += keys
        if self._keys:
            del self._keys[: self._terminal.write(bytes(self._keys))]

    def status(self) -> int | None:
        return self._status

    def feed(self, data: bytes) -> int:
        if self._keys:
            return 0
        for message in self._messages.feed(data):
            if "size" in message:
                self._terminal.resize(message["size"])
            elif message["keys"]:
                self._within_line = not message["keys"].endswith((b"\r", b"\n"))
                self._type(message["keys"])
        return len(data)

    def end_input(self) -> None:
        """Within a line, the first Ctrl-D only hands that line over."""
        self._type(_END_OF_INPUT * (1 + self._within_line))

    def wake(self) -> None:
        self._waker.wake()

    def kill(self) -> None:
        signal_groups(self._terminal.groups(), signal.SIGKILL)

    def close(self) -> None:
        self._terminal.close()
        self._waker.close()
