"""A forward's way to its host, on behalf of the clients that asked for it."""

import trio

from farhand.daemon.hosts.link import Link
from farhand.daemon.requests.exchange import Exchange, Fields
from farhand.daemon.requests.route import Route, open_route
from farhand.protocol import requests
from farhand.protocol.errors import FarhandError

_MAX_ASKERS = 16
# A browser retries without end, and a server may count each failed login against the user.
_UNREACHABLE_SECONDS = 1
_REFUSED_LOGIN_SECONDS = 600


async def _emit_nothing(fields: Fields) -> None:
    pass


class ForwardPermit:
    """It holds for as long as the policy allows any of those clients. The latest one logs in."""

    def __init__(self) -> None:
        self._askers: dict[tuple[str, ...], tuple[Exchange, requests.Forward]] = {}
        self._policy: object = None  # the one that was last checked
        self._failed_login: FarhandError | None = None
        self._retry_at = 0.0

    def add(self, asked: Exchange, request: requests.Forward, host: str) -> None:
        # This exchange has no deadline, and nobody to prompt.
        request = requests.Forward(host=host, port=request.port)
        exchange = Exchange(asked.core, asked.caller, asked.method, request, _emit_nothing, None)
        self._askers.pop(asked.caller.names, None)
        self._askers[asked.caller.names] = exchange, request
        if len(self._askers) > _MAX_ASKERS:
            del self._askers[list(self._askers)[1]]  # the first made the forward, so it stays
        self._failed_login = None

    async def check(self) -> None:
        exchange, _ = next(iter(self._askers.values()))
        if (policy := exchange.core.policy.file.current()) is not self._policy:
            await self._route()
            self._policy = policy

    async def link(self) -> Link:
        route = await self._route()
        resting = trio.current_time() < self._retry_at and route.host.current_link() is None
        if self._failed_login is not None and resting:
            raise self._failed_login.with_traceback(None)
        try:
            return await route.link()
        except FarhandError as error:
            pause = _UNREACHABLE_SECONDS if error.code == "unreachable" else _REFUSED_LOGIN_SECONDS
            self._failed_login, self._retry_at = error, trio.current_time() + pause
            raise

    async def _route(self) -> Route:
        *others, first = reversed(self._askers.values())
        for exchange, request in others:
            try:
                return await open_route(exchange, request)
            except FarhandError as error:
                if error.code != "denied":
                    raise
        return await open_route(*first)
