"""farhand daemon. This is the one place where the client's side imports the daemon's."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from farhand.client.cli import output
from farhand.client.cli.command import Arguments, Command, Option, UsageError
from farhand.client.connection import Connection
from farhand.protocol.errors import FarhandError
from farhand.protocol.rendezvous import socket_path

_START_SECONDS = _STOP_SECONDS = 60


def _holder() -> int | None:
    from farhand.daemon.instance import holder

    return holder(socket_path())


@contextmanager
def _within(seconds: float, failing: str) -> Iterator[None]:
    """A frozen daemon's socket still takes connections, and then says nothing."""

    def give_up(*_: object) -> None:
        pid = _holder()
        remedy = f"; if it is stuck, `kill -9 {pid}`" if pid else ""
        raise FarhandError("timeout", f"the daemon {failing} after {seconds:g} s{remedy}")

    previous = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _call(method: str, *, start: bool) -> dict[str, Any]:
    # No greeting, so that a daemon of any version obeys.
    with closing(Connection(None, start=start)) as connection:
        return connection.call(method, {})


def identify(seconds: float, *, start: bool = True) -> dict[str, Any]:
    """The `version` and `pid` of the daemon."""
    with _within(seconds, "has not answered"):
        try:
            return _call("hello", start=start)
        except FarhandError as error:
            if error.code != "outcome_unknown":
                raise
            raise FarhandError("unreachable", "the daemon hung up without an answer") from error


def stop() -> bool:
    """Return once the daemon has gone, with whether there was one."""
    with _within(_STOP_SECONDS, "has not stopped"):
        pid = _holder()
        try:
            _call("shutdown", start=False)
        except FarhandError as error:
            if error.code not in ("unreachable", "outcome_unknown"):
                raise
        else:
            pid = pid or _holder()  # systemd may have started it for this very call
        # Not until the lock is free: another client may start the next daemon at once.
        while pid is not None and _holder() == pid:
            time.sleep(0.02)
    return pid is not None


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
    arguments.positional()
    if sum(map(arguments.flag, ("start", "stop", "detach"))) > 1:
        raise UsageError("give only one of --start, --stop and --detach")
    if arguments.flag("stop"):
        stop()
    elif arguments.flag("start"):
        identify(_START_SECONDS)
        output.line(socket_path())
    else:
        return _serve(detached=arguments.flag("detach"))
    return 0


DAEMON = Command(
    _run,
    usage="[--start | --stop | --detach]",
    summary="Run the daemon in the foreground",
    details="There is seldom a need to: any other command starts it.",
    options=(
        Option("--start", "make sure that one is running, and print its socket's path"),
        Option("--stop", "stop the one that is running, once its writes have settled"),
        Option("--detach", "go to the background, and log to ~/.local/state/farhand/daemon.log"),
    ),
    examples=("farhand daemon --stop",),
)
