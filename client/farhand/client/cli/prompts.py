"""Putting a login's questions to the person at the terminal."""

import os
import termios
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import BinaryIO

from farhand.client.cli import output
from farhand.client.connection import Fields


def ask(prompt: Fields) -> str | None:
    """Each line names the host, so that a host cannot pose as another, or as this machine."""
    lines = output.sanitized(prompt["text"].replace("\r", "")).split("\n")
    text = os.fsencode("\n".join(f"[{prompt['host']}] {line}" for line in lines))
    with open("/dev/tty", "r+b", buffering=0) as terminal:
        if prompt["prompt"] is None:
            terminal.write(text + b"\n")
            return None
        with _echo_off(terminal) if prompt["secret"] else nullcontext():
            terminal.write(text)
            answer = terminal.readline()
    return answer.decode(errors="surrogateescape").rstrip("\r\n") if answer else None


@contextmanager
def _echo_off(terminal: BinaryIO) -> Iterator[None]:
    """getpass would do this, but it fails on a secret that is not in the locale's encoding."""
    usual = termios.tcgetattr(terminal)
    quiet = [*usual[:3], usual[3] & ~termios.ECHO, *usual[4:]]
    termios.tcsetattr(terminal, termios.TCSAFLUSH, quiet)
    try:
        yield
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, usual)
        terminal.write(b"\n")
