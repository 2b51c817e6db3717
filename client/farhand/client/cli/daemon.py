"""farhand daemon. This is the one place where the client's side imports the daemon's."""

import os
import time

from farhand.client.cli import output
from farhand.client.cli.command import Arguments, Command, Option
from farhand.client.connection import Connection, connect
from farhand.protocol.errors import FarhandError
from farhand.protocol.rendezvous import socket_path

_STOP_SECONDS = 60


def _stop() -> int:
    from farhand.daemon.instance import is_running

    try:
        # No greeting, so that a daemon of any version obeys.
        Connection(None, start=False).call("shutdown", {})
    except FarhandError as error:
        if error.code not in ("unreachable", "outcome_unknown"):
            raise
    deadline = time.monotonic() + _STOP_SECONDS
    while is_running(socket_path()):
        if time.monotonic() > deadline:
            raise FarhandError("timeout", f"the daemon has not stopped after {_STOP_SECONDS} s")
        time.sleep(0.02)
    return 0


def _run(arguments: Arguments) -> int:
    arguments.positional()
    if arguments.flag("stop"):
        return _stop()
    if arguments.flag("start"):
        connect().close()
        output.line(socket_path())
        return 0
    if arguments.flag("detach") and os.fork():
        return 0
    from farhand.daemon import instance, main

    try:
        main.run(detached=arguments.flag("detach"))
    except instance.AlreadyRunning:
        raise FarhandError("busy", f"a daemon is already running at {socket_path()}") from None
    return 0


DAEMON = Command(
    _run,
    usage="[--start | --stop]",
    summary="Run the daemon in the foreground",
    details="There is seldom a need to: any other command starts it.",
    options=(
        Option("--start", "make sure that one is running, and print its socket's path"),
        Option("--stop", "stop the one that is running, once its writes have settled"),
        Option("--detach", "go to the background, and log to ~/.local/state/farhand/daemon.log"),
    ),
    examples=("farhand daemon --stop",),
)
