"""What the setup commands share: finding this installation, and writing other programs' files."""

import os
import sys
from pathlib import Path

from farhand.client.blocking import Client


def command() -> list[str]:
    """How to run this very installation of farhand from anywhere, whatever is on PATH."""
    script = Path(sys.argv[0])
    if script.name == "farhand":
        return [os.path.abspath(script)]
    return [sys.executable, "-P", "-m", "farhand.client.cli"]


def local_client() -> Client:
    """For changing a file as farhand changes any: atomically, keeping its mode and links."""
    return Client("local", cwd="/", kind="cli")
