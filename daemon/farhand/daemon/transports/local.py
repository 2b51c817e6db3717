"""The daemon's own machine."""

import os
import sys
from collections.abc import Sequence

import trio

from farhand.daemon.pipes import Pipe, ProcessPipe
from farhand.daemon.settings import LOCAL
from farhand.daemon.transports.transport import LoginAttempt, Transport
from farhand.protocol.errors import FarhandError


class LocalTransport(Transport):
    name = endpoint = LOCAL
    python = sys.executable

    def __init__(self, tasks: trio.Nursery) -> None:
        self._tasks = tasks

    async def open(self, argv: Sequence[str], login: LoginAttempt) -> Pipe:
        try:
            return ProcessPipe(argv, self._tasks, env=os.environ)
        except OSError as error:
            raise FarhandError("unreachable", f"cannot start a worker: {error}") from error
