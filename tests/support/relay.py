"""A loopback TCP relay that adds latency and fails on request. See relay_process.py."""

import subprocess
import sys
import threading
from pathlib import Path

from tests.support.ports import reserve_port


class Relay:
    """Forwards `self.port` to `port`, holding each direction for `delay` seconds.

    Each method has taken effect when it returns.
    """

    def __init__(self, port, delay=0.0):
        self._reservation = reserve_port()
        self.port = self._reservation.getsockname()[1]
        self._lock = threading.Lock()
        script = Path(__file__).with_name("relay_process.py")
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", script, str(self.port), str(port), str(delay)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.restore()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        with self._process, self._reservation:
            self._process.kill()

    @property
    def bytes(self):
        """How many have been delivered, in both directions together."""
        return self._order("count")

    def cut(self):
        """Close the current connections, losing what is in flight."""
        self._order("cut")

    def cut_after(self, count):
        """Cut, once, when `count` more bytes have passed in either direction."""
        self._order(f"cut_after {count}")

    def narrow(self, bits_per_second):
        """Carry at most this in each direction, over all connections together. 0 is no limit."""
        self._order(f"narrow {bits_per_second}")

    def stall(self, seconds):
        """Hold all traffic for that long from now, and lose none."""
        self._order(f"stall {seconds}")

    def refuse(self):
        """Refuse new connections; current ones go on."""
        self._order("refuse")

    def silence(self):
        """Drop all traffic of current and new connections, and close nothing."""
        self._order("silence")

    def drop_replies(self):
        """On current connections, pass what the client sends and drop what the server does."""
        self._order("drop_replies")

    def restore(self):
        """Let new connections work, and forget `cut_after`. Silenced ones stay silent."""
        self._order("restore")

    def _order(self, line):
        with self._lock:
            self._process.stdin.write(f"{line}\n".encode())
            reply = self._process.stdout.readline()
        if not reply:
            raise RuntimeError(f"the relay ended with status {self._process.wait()}")
        return int(reply)
