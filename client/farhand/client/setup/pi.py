"""farhand setup pi: a loader among pi's extensions, so that upgrading farhand upgrades it too."""

import json
import os
from pathlib import Path

from farhand.client.cli.command import Arguments, Option, UsageError
from farhand.client.setup import installed

OPTIONS: tuple[Option, ...] = ()

_EXTENSION = Path(__file__).parents[1] / "pi/index.js"
_MARK = "// Written by `farhand setup pi`.\n"


def run(arguments: Arguments) -> int:
    arguments.positional("pi")
    if arguments.flag("host") or arguments.flag("cwd"):
        raise UsageError("pi takes its host as it starts: pi --ssh-host HOST --ssh-cwd DIR")
    directory = os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")
    loader = Path(directory, "extensions/farhand.js").absolute()
    hint = "pi --ssh-host HOST"
    installed.set_loader(loader, _MARK, _loader_text(), undo=arguments.flag("undo"), hint=hint)
    return 0


def _loader_text() -> str:
    return (
        f"import farhand from {json.dumps(str(_EXTENSION))};\n\n"
        f"export default (pi) => farhand(pi, {json.dumps(installed.command())});\n"
    )
