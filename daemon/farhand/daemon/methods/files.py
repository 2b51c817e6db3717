"""Methods that look at files: read, find, grep, ls, stat and seal_check."""

import time

import msgspec

from farhand.daemon.hosts.link import Fields, checked
from farhand.daemon.mutations.seen_versions import Place
from farhand.daemon.policy.policy import Access
from farhand.daemon.requests.exchange import Exchange
from farhand.daemon.requests.route import open_route
from farhand.protocol import requests
from farhand.protocol.errors import FarhandError
from farhand.protocol.results import Part

_COMMON = frozenset(requests.OnHost.__struct_fields__)


def own_params(request: requests.OnHost) -> Fields:
    """The parameters that are for the tool itself."""
    return {k: v for k, v in msgspec.structs.asdict(request).items() if k not in _COMMON}


class Forwarder:
    """Passes a worker's stream on to the client."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._begun = False

    async def __call__(self, part: Fields) -> None:
        self._begun = True
        await self._exchange.emit(dict(checked(part, Part)))

    def untouched(self) -> bool:
        return not self._begun


async def look(exchange: Exchange, request: requests.OnHost) -> Fields:
    route = await open_route(exchange, request, Access.READ)
    forward = Forwarder(exchange)
    return await route.call(
        exchange.method, own_params(request), forward, may_retry=forward.untouched
    )


async def read(exchange: Exchange, request: requests.Read) -> Fields:
    route = await open_route(exchange, request, Access.READ)
    params, started, versions = own_params(request), time.time(), set()

    def require_one_version(fields: Fields) -> None:
        versions.add(checked(fields.get("version"), str))
        if len(versions) > 1:
            raise FarhandError("stale", f"{request.path} changed while the link was down")

    async def forward(part: Fields) -> None:
        require_one_version(part)
        data = checked(part.get("data"), bytes)
        params["skip"] = params.get("skip", 0) + len(data)
        await exchange.emit({"data": data})

    try:
        result = await route.call("read", params, forward if request.stream else None)
    except FarhandError as error:
        if error.code == "not_found" and "places" in error.details:
            exchange.caller.memory.forget(route.host.endpoint, _place(error.details))
        raise
    require_one_version(result)
    exchange.caller.memory.read(
        route.host.endpoint, _place(result), result["version"][:200], started
    )
    return result


def _place(fields: Fields) -> Place:
    return checked(fields.get("places"), tuple[Place])[0]
