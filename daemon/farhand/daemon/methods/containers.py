"""Asking a host's engines which containers are running."""

from contextlib import suppress

import trio

from farhand.daemon.nested_names import ENGINES, Step
from farhand.daemon.requests.exchange import Exchange, Fields
from farhand.daemon.requests.route import Route, open_route
from farhand.protocol import methods, requests
from farhand.protocol.errors import FarhandError
from farhand.protocol.methods import Access

_MAX_LISTING_BYTES = 1 << 20
_UNNAMED_ENGINE_SECONDS = 1.5


async def running(exchange: Exchange, host: str, kind: str) -> list[str]:
    """The containers or pods of one engine, as hosts. A failure has the engine's own words."""
    route = await open_route(exchange, requests.OnHost(host=host), Access.COMMAND)
    return await _listed(route, kind)


async def _listed(route: Route, kind: str) -> list[str]:
    printed = {"stdout": bytearray(), "stderr": bytearray()}

    async def keep(part: Fields) -> None:
        for stream, kept in printed.items():
            if isinstance(data := part.get(stream), bytes):
                kept += data
            if len(kept) > _MAX_LISTING_BYTES:
                raise FarhandError("too_large", f"{kind} lists too many containers")

    command, env = ENGINES[kind].list_running, route.host.options.env
    request = requests.Bash(command=command, env=env, stream=True, capture=False)
    result = await route.call(methods.BASH, request, keep, may_retry=lambda: False)
    names, errors = (kept.decode(errors="replace") for kept in printed.values())
    if status := result["exit_code"]:
        raise FarhandError("unreachable", errors.strip() or f"`{command}` exited with {status}")
    # kubectl prints pod/NAME, and docker gives a linked container's other names after commas.
    steps = {Step(kind, name.removeprefix("pod/")) for name in names.replace(",", " ").split()}
    return [f"{route.host.name}{step}" for step in sorted(steps) if step.is_valid]


async def containers(exchange: Exchange, request: requests.Containers) -> Fields:
    route, found = await open_route(exchange, request), list[str]()

    async def add_if_there(kind: str) -> None:
        with trio.move_on_after(_UNNAMED_ENGINE_SECONDS), suppress(FarhandError):
            found.extend(await _listed(route, kind))

    kinds = [kind for kind in ENGINES if f"{kind}.".startswith(request.prefix[: len(kind) + 1])]
    if kinds and "." in request.prefix:
        found += await _listed(route, kinds[0])
    elif kinds:
        await route.link()
        async with trio.open_nursery() as nursery:
            for kind in kinds:
                nursery.start_soon(add_if_there, kind)
    start, may_reach = f"{route.host.name}+{request.prefix}", exchange.caller.may_reach
    return {"hosts": sorted(host for host in found if host.startswith(start) and may_reach(host))}
