"""Putting a login's questions to the person at the terminal."""

import getpass
from typing import Any

from farhand.client.cli import output


def ask(prompt: dict[str, Any]) -> str | None:
    """The host's name comes first, so that a host cannot pose as another, or as this machine."""
    text = f"[{prompt['host']}] {output.tamed(prompt['text'].replace(chr(13), ''))}"
    with open("/dev/tty", "r+b", buffering=0) as terminal:
        if prompt["prompt"] is None:
            terminal.write(f"{text}\n".encode())
            return None
        if prompt["secret"]:
            try:
                return getpass.getpass(text)
            except EOFError:
                return None
        terminal.write(text.encode())
        answer = terminal.readline()
    return answer.decode(errors="surrogateescape").rstrip("\r\n") if answer else None
