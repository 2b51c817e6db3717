"""Methods about the daemon itself: its state, logins and fences."""

import os

import trio

from farhand.daemon.hosts.login import CONNECT_SECONDS
from farhand.daemon.requests.exchange import Exchange, Fields
from farhand.daemon.requests.route import chosen_host, open_route
from farhand.daemon.settings import LOCAL
from farhand.protocol import VERSION, methods, requests
from farhand.protocol.errors import FarhandError


async def status(exchange: Exchange, request: requests.Request) -> Fields:
    core, caller = exchange.core, exchange.caller
    defaults = caller.defaults()
    core.policy.file.current()
    cwd = caller.workspaces.on(defaults.host).cwd
    cwd = cwd or defaults.cwd or core.config().options(defaults.host).cwd
    return {
        "version": VERSION,
        "pid": os.getpid(),
        "socket": core.socket_path,
        "defaults": {
            "host": defaults.host,
            "cwd": cwd or (caller.cwd if defaults.host == LOCAL else None),
            "connect_timeout": defaults.connect_timeout or CONNECT_SECONDS,
        },
        "connections": [
            {
                "host": host.name,
                "endpoint": host.account(sudo=False),
                "transport": link.transport,
                "reason": link.reason,
                "prompted": link.prompted,
                "worker": link.greeting["description"],
                "latency_ms": 1000 * link.round_trip if link.pinged else None,
                "calls": link.calls,
            }
            for host in core.pool.hosts()
            for link in host.workers.links
            if not link.closed
        ]
        + [bastion.summary() for bastion in core.pool.bastions.connected()],
        "waiting": [
            {"host": host.name, "reason": attempt.waiting}
            for host in core.pool.hosts()
            for attempt in host.attempts()
            if attempt.waiting
        ],
        "running": [summary() for call, summary in core.running.items() if call is not exchange],
        "forwards": [
            held.describe() for held in core.forwards.values() if caller.may_reach(held.host)
        ],
        "fences": len(core.fences.active),
        "tasks": trio.lowlevel.current_statistics().tasks_living,
    }


async def shutdown(exchange: Exchange, request: requests.Shutdown) -> Fields:
    core = exchange.core
    others = {summary()["method"] for call, summary in core.running.items() if call is not exchange}
    if request.if_idle and others - {methods.WATCH.name, methods.JOB_ATTACH.name, methods.LSP.name}:
        raise FarhandError("busy", "the daemon has calls running; see `farhand status`")
    if request.if_idle and core.forwards:
        raise FarhandError("busy", "the daemon is forwarding ports; see `farhand status`")
    core.stopping.set()
    return {"pid": os.getpid()}


async def askpass(exchange: Exchange, request: requests.Askpass) -> Fields:
    return {"text": await exchange.core.prompts.answer(request.token, request.text, request.style)}


async def login(exchange: Exchange, request: requests.Login) -> Fields:
    route = await open_route(exchange, request)
    link = await route.link()
    if request.share:
        link.share()
    return {"transport": link.transport}


async def disconnect(exchange: Exchange, request: requests.OnHost) -> Fields:
    exchange.host = name = chosen_host(exchange, request.host)
    exchange.caller.require_reach(name, sudo=False)
    return {"closed": exchange.core.pool.disconnect(name, "closed by `farhand disconnect`")}


async def fences(exchange: Exchange, request: requests.Request) -> Fields:
    return {"fences": exchange.core.fences.listing()}


async def fence_clear(exchange: Exchange, request: requests.FenceClear) -> Fields:
    entry = await exchange.core.fences.clear(request.fence)
    exchange.host = entry.host
    return {"fence": entry.name}
