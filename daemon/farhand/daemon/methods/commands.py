"""The bash method."""

import msgspec

from farhand.daemon.hosts.link import LinkLost, RemoteCall
from farhand.daemon.methods.forwarding import Forwarder
from farhand.daemon.requests.exchange import Exchange, Inbox
from farhand.daemon.requests.route import open_route
from farhand.protocol import methods, requests, results
from farhand.protocol.errors import FarhandError

_INPUT_WINDOW_BYTES = 1 << 20


async def bash(exchange: Exchange, request: requests.Bash) -> results.BashResult:
    route = await open_route(exchange, request)
    try:
        return await route.call(
            methods.BASH,
            msgspec.structs.replace(request, env=route.host.options.env | request.env),
            Forwarder(exchange) if request.stream or request.progress else None,
            may_retry=lambda: False,
            alongside=None if exchange.inbox is None else _InputPump(exchange.inbox).run,
        )
    except LinkLost as error:
        message = f"{error}, so the command may have run wholly, partly or not at all"
        raise FarhandError("outcome_unknown", message) from error


class _InputPump:
    """Input is kept until the host has used some, in case it wants a new login before it starts."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._kept: list[bytes] = []

    async def run(self, call: RemoteCall[results.BashResult]) -> None:
        fed = sum(map(len, self._kept))
        for data in self._kept:
            call.feed(data)
        while data := await self._inbox.get():
            if call.unused_input == fed:
                self._kept.append(data)
            call.feed(data)
            fed += len(data)
            while call.unused_input > _INPUT_WINDOW_BYTES:
                await call.news.wait()
        call.feed(b"")
