"""A command on a pseudo-terminal, driven as a person would drive it."""

import os
import re
import select
import signal
import subprocess
import termios
import time
from contextlib import suppress

from tests.support.programs import program


class Terminal:
    """`output` is all that the command has shown so far, as text with the terminal's CRLFs."""

    def __init__(self, command, *, env, cwd=None, timeout=30):
        self._timeout = timeout
        self._shown = b""
        self._matched = 0
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (24, 120))
        try:
            self.process = subprocess.Popen(
                [program("setsid"), "--ctty", *command],
                env={"TERM": "xterm"} | env,
                cwd=cwd,
                stdin=slave,
                stdout=slave,
                stderr=slave,
            )
        finally:
            os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.wait()
        if self._master is not None:
            os.close(self._master)
            self._master = None

    @property
    def output(self):
        return self._shown.decode(errors="replace")

    def modes(self):
        return termios.tcgetattr(self._master)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._master, (rows, columns))

    def read_for(self, seconds):
        """Take what is shown within this time, if anything, and return all output as bytes."""
        if select.select([self._master], [], [], seconds)[0]:
            self._read(time.monotonic() + self._timeout)
        return self._shown

    def send(self, text):
        os.write(self._master, text.encode())

    def expect(self, pattern):
        """Wait for text or a compiled pattern, after the previous match; return the match."""
        if isinstance(pattern, str):
            pattern = re.compile(re.escape(pattern))
        deadline = time.monotonic() + self._timeout
        while not (match := pattern.search(self.output, self._matched)):
            if not self._read(deadline):
                raise AssertionError(f"ended without {pattern.pattern!r}: {self.output!r}")
        self._matched = match.end()
        return match

    def wait(self):
        """Read the rest of the output and return the exit status."""
        deadline = time.monotonic() + self._timeout
        while self._read(deadline):
            pass
        return self.process.wait(self._timeout)

    def _read(self, deadline):
        remaining = deadline - time.monotonic()
        if remaining <= 0 or not select.select([self._master], [], [], remaining)[0]:
            raise AssertionError(f"still waiting after {self._timeout} s: {self.output!r}")
        try:
            chunk = os.read(self._master, 65536)
        except OSError:  # How Linux says that nothing has the terminal open any more.
            return False
        self._shown += chunk
        return bool(chunk)
