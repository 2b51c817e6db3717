"""The bash method."""

from typing import Any

import msgspec
import trio

from farhand.daemon.hosts.link import LinkLost, RemoteCall
from farhand.daemon.hosts.login import CONNECT_SECONDS
from farhand.daemon.methods.forwarding import Forwarder
from farhand.daemon.requests.exchange import Exchange, Inbox
from farhand.daemon.requests.route import Route, open_route
from farhand.protocol import methods, requests, results
from farhand.protocol.errors import FarhandError
from farhand.worker.contract import operations
from farhand.worker.contract.terminal import pack

_INPUT_WINDOW_BYTES = 1 << 20
_LEAST_PATIENCE_SECONDS = 1


async def bash(exchange: Exchange, request: requests.Bash) -> results.BashResult:
    route = await open_route(exchange, request)
    pump = exchange.inbox and InputPump(exchange.inbox, terminal=request.tty)
    changes: dict[str, Any] = {"env": route.env | request.env}
    if request.patience:
        await _connect_in_time(route, exchange.started + max(request.patience, CONNECT_SECONDS))
        left = exchange.started + request.patience - trio.current_time()
        changes["patience"] = max(left, min(request.patience, _LEAST_PATIENCE_SECONDS))
    try:
        result = await route.call(
            methods.BASH,
            msgspec.structs.replace(request, **changes),
            Forwarder(exchange) if request.stream or request.progress else None,
            may_retry=lambda: False,
            alongside=pump.run if pump else None,
        )
    except LinkLost as error:
        message = f"{error}, so the command may have run wholly, partly or not at all"
        raise FarhandError("outcome_unknown", message) from error
    if result.get("needs_link"):
        (await route.link()).start(
            operations.BASH_LINGER, requests.OnJob(job=result.get("job", ""))
        )
    return result


async def _connect_in_time(route: Route, deadline: float) -> None:
    """A command must not start after its client has given up, as it could after a long queue."""
    with trio.move_on_at(deadline):
        await route.link()
        return
    raise FarhandError("timeout", "the host is not connected yet, so the command was not run")


class InputPump:
    """Input is kept until the host has used some, in case it wants a new login before it starts.

    For a `terminal`, keys and changes of size go as messages.
    """

    def __init__(self, inbox: Inbox, *, terminal: bool) -> None:
        self._inbox = inbox
        self._terminal = terminal
        self._kept: list[bytes] = []
        self._fed = 0

    async def run(self, call: RemoteCall[Any]) -> None:
        self._fed = sum(map(len, self._kept))
        for data in self._kept:
            call.feed(data)
        async with trio.open_nursery() as nursery:
            if self._terminal:
                nursery.start_soon(self._pass_sizes, call)
            while data := await self._inbox.get():
                await self._feed(call, pack(keys=data) if self._terminal else data)
            nursery.cancel_scope.cancel()
        call.feed(b"")

    async def _pass_sizes(self, call: RemoteCall[Any]) -> None:
        passed = None
        while True:
            while (size := self._inbox.terminal_size) == passed:
                await self._inbox.resized.wait()
            await self._feed(call, pack(size=size))
            passed = size

    async def _feed(self, call: RemoteCall[Any], data: bytes) -> None:
        if call.unused_input == self._fed:
            self._kept.append(data)
        call.feed(data)
        self._fed += len(data)
        while call.unused_input > _INPUT_WINDOW_BYTES:
            await call.news.wait()
