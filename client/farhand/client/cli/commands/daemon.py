import os

from farhand.client import daemon_control
from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments
from farhand.client.cli.command import Command, Option, Usage, UsageError
from farhand.protocol.errors import FarhandError
from farhand.protocol.rendezvous import socket_path

_START_SECONDS = 60


def _detach() -> int | None:
    """None in the child. In the parent, the exit status, once the child listens or has failed."""
    reading, writing = os.pipe()
    if os.fork():
        os.close(writing)
        with open(reading, "rb") as pipe:
            complaint = pipe.read()
        output.write(complaint, output.STDERR)
        return 1 if complaint else 0
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDWR)
    for source, target in (nothing, 0), (nothing, 1), (writing, 2):
        os.dup2(source, target)
    for fd in reading, writing, nothing:
        os.close(fd)
    return None


def _serve(*, detached: bool) -> int:
    if detached and (status := _detach()) is not None:
        return status
    from farhand.daemon import instance
    from farhand.daemon.server import systemd

    try:
        with systemd.explaining_failure():
            # Imported in here, so that a broken installation is explained too.
            from farhand.daemon.server import main

            main.run(detached=detached)
    except instance.AlreadyRunning:
        raise FarhandError("busy", f"a daemon is already running at {socket_path()}") from None
    return 0


def _run(arguments: Arguments) -> int:
    if sum(map(arguments.flag, ("start", "stop", "detach"))) > 1:
        raise UsageError("give only one of --start, --stop and --detach")
    if arguments.flag("stop"):
        daemon_control.stop()
    elif arguments.flag("start"):
        daemon_control.identify(_START_SECONDS, on_notice=output.complain)
        output.line(socket_path())
    else:
        return _serve(detached=arguments.flag("detach"))
    return 0


COMMAND = Command(
    Usage(_run, options="[--start | --stop | --detach]"),
    summary="Run the daemon in the foreground",
    details="There is seldom a need to: any other command starts it, or replaces an older one.",
    options=(
        Option(
            "--start", "make sure that an up-to-date one is running, and print its socket's path"
        ),
        Option("--stop", "stop the one that is running, once its writes have settled"),
        Option("--detach", "go to the background, and log to ~/.local/state/farhand/daemon.log"),
    ),
    examples=("farhand daemon --stop",),
)
