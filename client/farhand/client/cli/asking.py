"""Putting a login's questions to the person at the terminal."""

import os
import termios
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, BinaryIO

from farhand.client.cli import output


def ask(prompt: dict[str, Any]) -> str | None:
    """Each line names the host, so that a host cannot pose as another, or as this machine."""
    lines = output.tamed(prompt["text"].replace("\r", "")).split("\n")
    text = os.fsencode("\n".join(f"[{prompt['host']}] {line}" for line in lines))
    with open("/dev/tty", "r+b", buffering=0) as terminal:
        if prompt["prompt"] is None:
            terminal.write(text + b"\n")
            return None
        with _unechoed(terminal) if prompt["secret"] else nullcontext():
            terminal.write(text)
            answer = terminal.readline()
    return answer.decode(errors="surrogateescape").rstrip("\r\n") if answer else None


@contextmanager
def _unechoed(terminal: BinaryIO) -> Iterator[None]:
    """As getpass does, which fails on a secret that is not in the locale's encoding."""
    usual = termios.tcgetattr(terminal)
    quiet = [*usual[:3], usual[3] & ~termios.ECHO, *usual[4:]]
    termios.tcsetattr(terminal, termios.TCSAFLUSH, quiet)
    try:
        yield
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, usual)
        terminal.write(b"\n")
