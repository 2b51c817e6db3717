"""The forward method. The daemon holds a forward after the client that asked for it has gone."""

import trio

from farhand.daemon.hosts.forward import Forward
from farhand.daemon.hosts.link import Link
from farhand.daemon.hosts.listeners import listen_on, listen_preferring
from farhand.daemon.policy.record import target_of
from farhand.daemon.requests.exchange import Exchange
from farhand.daemon.requests.forward_permit import ForwardPermit
from farhand.daemon.requests.route import Route, open_route
from farhand.daemon.settings import LOCAL
from farhand.protocol import requests, results
from farhand.protocol.errors import FarhandError
from farhand.worker.contract import operations
from farhand.worker.contract.tunnel import network_id

_MAX_FORWARDS = 256


async def forward(exchange: Exchange, request: requests.Forward) -> results.ForwardResult:
    if request.sudo:
        raise FarhandError("invalid_request", "a forward takes no sudo: any account can connect")
    if request.stop and request.local_port is not None:
        raise FarhandError("invalid_request", "a forward is stopped by the host's port alone")
    core, route = exchange.core, await open_route(exchange, request)
    # Another ssh config can give the same name to another machine.
    ssh_config = None if route.host.name == LOCAL else route.login_context.ssh_config
    key = route.host.name, ssh_config, request.port
    if request.stop:
        if key not in core.forwards:
            raise FarhandError("not_found", f"port {request.port} is not being forwarded")
        held = core.forwards[key]
        await held.stop()
        return {"port": held.port, "address": held.address, "stopped": True, "listening": None}

    probed = await route.call(operations.FORWARD_PROBE, operations.OnPort(request.port))
    link = await route.link()
    if key in core.forwards and core.forwards[key].stopping:
        await core.forwards[key].stop()
    if key not in core.forwards:
        core.forwards[key] = _open(route, link, request, probed["network"])
        core.pool.services.tasks.start_soon(_hold, exchange, key, link)
    held = core.forwards[key]
    if request.local_port not in (None, held.local_port):
        raise FarhandError(
            "exists", f"port {held.port} is already forwarded to {held.address}; stop that first"
        )
    held.permit.add(exchange, request, held.host)
    listening = probed["listening"]
    return {"port": held.port, "address": held.address, "stopped": False, "listening": listening}


def _open(
    route: Route, link: Link, request: requests.Forward, network: str
) -> Forward[ForwardPermit]:
    core = route.exchange.core
    if len(core.forwards) >= _MAX_FORWARDS:
        raise FarhandError("too_large", f"the daemon holds at most {_MAX_FORWARDS} forwards")
    same_loopback = (link.greeting["machine"], network) == (core.machine_id, network_id())
    # To listen where a forward leads would take the server's port, and could make an endless loop.
    targets = {held.port for held in core.forwards.values() if held.same_loopback}
    avoided = {request.port, *targets} if same_loopback else set()
    if request.local_port is None:
        listeners = listen_preferring(request.port, avoided)
    elif request.local_port in avoided:
        raise FarhandError(
            "invalid_request",
            f"the host shares this machine's ports, so a forward from port {request.local_port} "
            "could lead back to itself",
        )
    else:
        listeners = listen_on(request.local_port)
    return Forward(
        route.host.name, request.port, listeners, ForwardPermit(), same_loopback=same_loopback
    )


async def _hold(exchange: Exchange, key: tuple[str, str | None, int], link: Link) -> None:
    core, held = exchange.core, exchange.core.forwards[key]
    await held.run(link)
    del core.forwards[key]
    if held.denial is not None:
        core.record.add(
            client=exchange.caller.kind,
            name=exchange.caller.name,
            host=held.host,
            method=exchange.method.name,
            target=target_of(exchange.request),
            outcome=held.denial.code,
            rule=held.denial.details.get("rule"),
            seconds=round(trio.current_time() - exchange.started, 3),
        )
