"""farhand setup pi: a loader among pi's extensions, so that upgrading farhand upgrades it too."""

import json
import os
from pathlib import Path

from farhand.client.cli import output
from farhand.client.cli.command import Arguments, Option, UsageError
from farhand.client.setup import installed
from farhand.protocol.errors import FarhandError

OPTIONS: tuple[Option, ...] = ()

_EXTENSION = Path(__file__).parents[1] / "pi/index.js"
_MARK = "// Written by `farhand setup pi`.\n"


def run(arguments: Arguments) -> int:
    arguments.positional("pi")
    if arguments.flag("host") or arguments.flag("cwd"):
        raise UsageError("pi takes its host as it starts: pi --ssh-host HOST --ssh-cwd DIR")
    directory = os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")
    loader = Path(directory, "extensions/farhand.js").absolute()
    if loader.exists() and not loader.read_bytes().startswith(_MARK.encode()):
        raise FarhandError("exists", f"farhand did not write {loader}; move it away first")
    if arguments.flag("undo"):
        output.line(f"Removed {loader}" if loader.exists() else f"There is no {loader}")
        loader.unlink(missing_ok=True)
        return 0
    with installed.local_client() as client:
        client.write(loader, _loader_text())
    output.line(f"Wrote {loader}\nTry: pi --ssh-host HOST")
    return 0


def _loader_text() -> str:
    return (
        f"{_MARK}import farhand from {json.dumps(str(_EXTENSION))};\n\n"
        f"export default (pi) => farhand(pi, {json.dumps(installed.command())});\n"
    )
