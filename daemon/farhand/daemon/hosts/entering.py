"""Hosts that config.toml reaches through another host, with `via` and `enter`."""

import shlex
from collections.abc import Sequence
from functools import partial

import trio

from farhand.daemon.hosts.host import Host
from farhand.daemon.pipes import Pipe
from farhand.daemon.settings import LOCAL
from farhand.daemon.transports.nested import NestedTransport
from farhand.daemon.transports.transport import LoginAttempt, Transport
from farhand.protocol import methods
from farhand.protocol.errors import FarhandError
from farhand.worker.contract.messages import Context

# The local worker has no umask of its own to hand down, since each call brings its caller's.
_LOCAL_UMASK = 0o022


class EnteringTransport(Transport):
    """Runs `enter` on the parent, whose login must be open already."""

    name = "enter"
    connect_seconds = 40.0  # `enter` is a command, so it waits for the parent's start-up files

    def __init__(self, parent: Host, enter: Sequence[str], tasks: trio.Nursery) -> None:
        self._parent = parent
        self._words = shlex.join(enter)
        self._tasks = tasks
        # Other words may lead to another machine, where what was read or fenced here is void.
        self.endpoint = f"{parent.account(sudo=False)} {self._words}"
        self.reason = f"through {parent.name}"

    async def open(self, argv: Sequence[str], login: LoginAttempt) -> Pipe:
        if (link := self._parent.current_link()) is None:
            raise FarhandError("unreachable", f"the connection to {self._parent.name} was lost")
        context = Context(carries_link=True)
        if self._parent.name == LOCAL:
            context.env, context.umask = dict(login.env), _LOCAL_UMASK
        run = partial(link.start, methods.BASH, context=context)
        nested = NestedTransport(self.name, self.endpoint, f"exec {self._words}", run, self._tasks)
        pipe = await nested.open(argv)
        pipe.silent_failure = (
            f"`{self._words}` ended without a word; it must run the command that is appended to "
            "it and pass on its standard input, as `docker exec -i NAME` does"
        )
        return pipe
