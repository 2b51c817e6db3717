"""What the setup modules share: this installation's command, and the files that they write."""

import os
import sys
from pathlib import Path

from farhand.client.blocking import Client
from farhand.protocol.errors import FarhandError


def command() -> list[str]:
    """How to run this very installation of farhand from anywhere, whatever is on PATH."""
    script = Path(sys.argv[0])
    if script.name == "farhand":
        return [os.path.abspath(script)]
    return [sys.executable, "-P", "-m", "farhand.client.cli"]


def local_client() -> Client:
    """For changing a file as farhand changes any: atomically, keeping its mode and links."""
    return Client("local", cwd="/", kind="cli")


def read_own(file: Path, mark: str) -> str | None:
    """None if there is no such file. One that does not start with `mark` is the user's."""
    try:
        text = file.read_text("utf-8", errors="replace")
    except FileNotFoundError:
        return None
    if not text.startswith(mark):
        raise FarhandError(
            "exists", f"{file} was not written by `farhand setup`; move it away first"
        )
    return text
