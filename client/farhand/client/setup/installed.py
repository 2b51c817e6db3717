"""What the setup commands share: finding this installation, and writing other programs' files."""

import os
import sys
from pathlib import Path

from farhand.client.blocking import Client
from farhand.client.cli import output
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


def set_loader(file: Path, mark: str, code: str, *, undo: bool, hint: str) -> None:
    """Write or remove a file that loads a plugin. One that does not start with `mark` is spared."""
    if file.exists() and not file.read_bytes().startswith(mark.encode()):
        raise FarhandError("exists", f"farhand did not write {file}; move it away first")
    if undo:
        output.line(f"Removed {file}" if file.exists() else f"There is no {file}")
        file.unlink(missing_ok=True)
        return
    with local_client() as client:
        client.write(file, mark + code)
    output.line(f"Wrote {file}\nTry: {hint}")
