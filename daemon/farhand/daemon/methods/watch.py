"""The watch method, which outlasts the links that carry it."""

from collections import Counter

import trio

from farhand.daemon.hosts.link import RemoteCall, checked
from farhand.daemon.requests.exchange import Exchange, Fields
from farhand.daemon.requests.route import OnPart, Route, open_route
from farhand.daemon.transports.transport import HostMoved
from farhand.protocol import methods, requests, results
from farhand.protocol.errors import FarhandError
from farhand.protocol.results import Part

_RECONNECT_SECONDS = 2


async def watch(exchange: Exchange, request: requests.OnPath) -> Fields:
    reported: list[Fields] = []

    async def report(part: Fields) -> None:
        if reported != [part]:
            reported[:] = [part]
            await exchange.emit(checked(part, Part))

    while True:
        try:
            await _watch_until_outdated(exchange, request, report)
        except HostMoved:
            await trio.sleep(_RECONNECT_SECONDS)  # by when the pool resolves the name afresh
        except FarhandError as error:
            # A new route gives up at once on a host that is down, but a watch that has begun waits.
            if error.code != "unreachable" or not reported:
                raise
            await trio.sleep(_RECONNECT_SECONDS)


async def _watch_until_outdated(
    exchange: Exchange, request: requests.OnPath, report: OnPart
) -> None:
    """Returns when the link is retired or the policy changes."""
    core = exchange.core
    route = await open_route(exchange, request)
    policy = core.policy.file.current()

    async def supervise(call: RemoteCall[results.Result]) -> None:
        core.watched[call.link] += 1
        try:
            # A retired link may be silent, and is kept open only by calls such as this one.
            while not call.link.retired and _policy_is(route, policy):
                await trio.sleep(0.25)
            scope.cancel()
        finally:
            core.watched -= Counter([call.link])

    with trio.CancelScope() as scope:
        try:
            await route.call(methods.WATCH, request, report, patient=True, alongside=supervise)
        except FarhandError:
            if not scope.cancel_called:
                raise
    if not scope.cancel_called:
        raise FarhandError("io_error", "the host ended the watch")
    await trio.lowlevel.checkpoint()


def _policy_is(route: Route, policy: object) -> bool:
    try:
        return route.exchange.core.policy.file.current() is policy
    except FarhandError:
        return False
