"""Identifying and stopping the daemon, whatever its version is."""

import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from farhand.client.connection import Connection, DaemonLost, Fields
from farhand.client.dialer import OnNotice
from farhand.daemon import instance
from farhand.protocol.errors import FarhandError
from farhand.protocol.rendezvous import socket_path

_STOP_SECONDS = 60


@contextmanager
def _deadline(seconds: float, failing: str) -> Iterator[None]:
    """A frozen daemon still accepts connections, so only a time limit can detect it."""

    def give_up(*_: object) -> None:
        pid = instance.holder(socket_path())
        remedy = f"; if it is stuck, `kill -9 {pid}`" if pid else ""
        raise FarhandError("timeout", f"the daemon {failing} after {seconds:g} s{remedy}")

    previous = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _call(method: str, *, start: bool, on_notice: OnNotice | None = None) -> Fields:
    with closing(Connection({}, start=start, on_notice=on_notice)) as connection:
        return connection.call(method, {})


def identify(seconds: float, *, start: bool = True, on_notice: OnNotice | None = None) -> Fields:
    """The daemon's answer to `hello`. With `on_notice`, an outdated one is first replaced."""
    with _deadline(seconds, "has not answered"):
        try:
            return _call("hello", start=start, on_notice=on_notice)
        except DaemonLost as error:
            raise FarhandError("unreachable", "the daemon hung up without an answer") from error


def stop() -> bool:
    """Return once the daemon has gone, with whether there was one."""
    path = socket_path()
    with _deadline(_STOP_SECONDS, "has not stopped"):
        pid = instance.holder(path)
        try:
            _call("shutdown", start=False)
        except FarhandError as error:
            if error.code not in ("unreachable", "outcome_unknown"):
                raise
        else:
            pid = pid or instance.holder(path)  # systemd may have started it for this very call
        # The lock may never be seen free, since another client can start a daemon at once.
        while pid is not None and instance.holder(path) == pid:
            time.sleep(0.02)
    return pid is not None
