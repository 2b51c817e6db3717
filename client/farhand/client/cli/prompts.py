"""Putting a login's questions to the person at the terminal."""

import os
import termios

from farhand.client.cli import output
from farhand.client.connection import Fields


def has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError:
        return False
    return True


def ask(prompt: Fields) -> str | None:
    """Each line names the host, so that a host cannot pose as another, or as this machine."""
    lines = output.sanitized(prompt["text"].replace("\r", "")).split("\n")
    text = os.fsencode("\n".join(f"[{prompt['host']}] {line}" for line in lines))
    with open("/dev/tty", "r+b", buffering=0) as terminal:
        if prompt["prompt"] is None:
            terminal.write(text + b"\n")
            return None
        # getpass would hide a secret too, but it fails on one that is not in the locale's encoding.
        usual = termios.tcgetattr(terminal)
        if prompt["secret"]:
            quiet = [*usual[:3], usual[3] & ~termios.ECHO, *usual[4:]]
            termios.tcsetattr(terminal, termios.TCSAFLUSH, quiet)
        try:
            terminal.write(text)
            answer = terminal.readline()
        finally:
            if prompt["secret"]:
                termios.tcsetattr(terminal, termios.TCSAFLUSH, usual)
                terminal.write(b"\n")
    return answer.decode(errors="surrogateescape").rstrip("\r\n") if answer else None
