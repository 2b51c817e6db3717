"""The `farhand` command: choosing a command, and turning its end into an exit status."""

from __future__ import annotations

import os
import sys

from farhand.client.cli import output
from farhand.client.cli.command import Arguments, Command, UsageError
from farhand.protocol import VERSION
from farhand.protocol.errors import FarhandError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

# Each command's module, which has a `Command` under the command's name in capitals.
MODULES = {
    "bash": "shell",
    **dict.fromkeys(("read", "write", "edit"), "contents"),
    **dict.fromkeys(("find", "grep", "ls"), "listings"),
    **dict.fromkeys(("stat", "mkdir", "remove", "rename"), "paths"),
    "cp": "copying",
    "open": "opening",
    "job": "jobs",
    **dict.fromkeys(("login", "disconnect", "status", "hosts", "fences"), "state"),
    "doctor": "doctor",
    **dict.fromkeys(("log", "policy", "seal"), "guarding"),
    "mcp": "mcp",
    "setup": "setup",
    "completion": "completion",
    "daemon": "daemon",
}
_SIGINT, _SIGPIPE = 2, 13


def load(name: str) -> Command:
    module = __import__(f"{__package__}.{MODULES[name]}", fromlist=[name.upper()])
    command: Command = getattr(module, name.upper())
    return command


def _run(argv: list[str]) -> int:
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    if argv == ["--version"]:
        output.line(f"farhand {VERSION}")
        return 0
    if not argv or argv[0] not in MODULES:
        from farhand.client.cli.help import overview

        return overview(argv)
    command = load(argv[0])
    arguments = None
    try:
        arguments = Arguments(command, argv[1:])
        if arguments.flag("help"):
            from farhand.client.cli.help import describe

            output.line(describe(argv[0], command))
            return 0
        return command.run(arguments)
    except UsageError as error:
        output.complain(f"{error}\nTry `farhand {argv[0]} --help`.")
        return command.usage_status
    except FarhandError as error:
        output.report(error, as_json=arguments is not None and arguments.flag("json"))
        return command.status_for(error)


def _plug_closed_streams() -> None:
    """Or the daemon's socket would take a stream's number, and be sent what a host prints."""
    for stream in sys.stdin, sys.stdout, sys.stderr:
        if stream is None:
            os.open(os.devnull, os.O_WRONLY)  # so that reading fails, and is not an empty input


def main() -> NoReturn:
    _plug_closed_streams()
    # The daemon takes text as UTF-8 with any other bytes escaped, whatever the locale is here.
    argv = [os.fsencode(word).decode(errors="surrogateescape") for word in sys.argv[1:]]
    try:
        status = _run(argv)
    except KeyboardInterrupt:
        _die_of(_SIGINT)
    except BrokenPipeError:
        _die_of(_SIGPIPE)
    except OSError as error:
        output.complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        status = 1
    if sys.stdout is not None:
        sys.stdout.flush()
    os._exit(status)  # tearing the interpreter down would add a tenth to the run


def _die_of(number: int) -> NoReturn:
    """As other commands do, so that a shell loop stops too."""
    import signal

    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    os._exit(128 + number)
