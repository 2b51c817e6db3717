"""Where a client works: the hosts that it may use, and its directory and variables on each."""

from typing import Any

import trio

from farhand.daemon.requests.exchange import Exchange, Fields
from farhand.daemon.requests.route import chosen_host, open_route
from farhand.daemon.requests.workspaces import Workspace
from farhand.protocol import requests, results
from farhand.protocol.errors import FarhandError
from farhand.protocol.methods import Access
from farhand.worker.contract import operations

_MAX_WORKSPACE_CHARACTERS = 100_000  # Linux takes no variable much longer
_DESCRIBED_HOSTS = 50  # each costs a run of `ssh -G`
_DESCRIBED_AT_ONCE = 8
_DESCRIBING_SECONDS = 20


async def workspace(exchange: Exchange, request: requests.Workspace) -> results.WorkspaceResult:
    """Nothing is granted here. Each later call is judged with the directory and variables."""
    route = await open_route(exchange, request)
    wanted = {name: value for name, value in request.env.items() if value}
    result = await route.call(operations.WORKSPACE, operations.Workspace(route.env, wanted))
    workspaces = exchange.caller.workspaces
    earlier = workspaces.on(route.host.name)
    env = {name: value for name, value in earlier.env.items() if name not in request.env}
    env |= {name: result["env"].get(name, "") for name in wanted}
    if sum(map(len, [result["path"], *env, *env.values()])) > _MAX_WORKSPACE_CHARACTERS:
        message = f"a workspace may hold {_MAX_WORKSPACE_CHARACTERS:,} characters"
        raise FarhandError("too_large", message)
    if request.cwd or request.env:
        cwd = result["path"] if request.cwd else earlier.cwd
        workspaces.set(route.host.name, Workspace(cwd, env))
    return {**result, "env": env}


async def hosts(exchange: Exchange, request: requests.Hosts) -> Fields:
    caller = exchange.caller
    names, default = caller.reachable_hosts(), caller.defaults().host
    asked = chosen_host(exchange, request.host)
    if request.host is not None:
        caller.require_reach(asked, sudo=False)
        names = [asked]
    result = {"hosts": names, "default": default, "default_allowed": caller.may_reach(default)}
    if not request.details:
        return result
    # The user has picked these out, unlike those that a pattern or the ssh config lets in.
    named = (caller.confine and caller.confine.hosts) or []
    logins = {asked, *(named if len(named) <= _DESCRIBED_AT_ONCE else ())}
    connected = {host.name for host in exchange.core.pool.hosts() if host.current_link()}
    described = sorted(names, key=lambda name: (name != asked, name not in logins | connected))
    details: dict[str, dict[str, Any]] = {name: {} for name in described[:_DESCRIBED_HOSTS]}
    limiter = trio.CapacityLimiter(_DESCRIBED_AT_ONCE)

    async def describe(name: str) -> None:
        try:
            with trio.fail_at(exchange.started + _DESCRIBING_SECONDS):
                async with limiter:
                    await _describe(exchange, name, details[name], logs_in=name in logins)
        except (FarhandError, trio.TooSlowError) as error:
            details[name]["problem"] = str(error)[:300] or "it did not answer in time"

    async with trio.open_nursery() as nursery:
        for name in details:
            nursery.start_soon(describe, name)
    exchange.host = None
    return {**result, "details": details}


async def _describe(exchange: Exchange, name: str, known: dict[str, Any], *, logs_in: bool) -> None:
    """Add to `known` what the settings say, and then what the host says if it is connected."""
    route = await open_route(exchange, requests.OnHost(host=name), Access.READ)
    settings = exchange.core.pool.ssh_settings(route.host)
    known.update(user=settings.get("user") if settings else None, cwd=route.cwd)
    if logs_in or route.host.current_link():
        found = await route.call(operations.WORKSPACE, operations.Workspace({}, {}))
        cwd = found["path"][: requests.MAX_PATH_CHARACTERS]
        known.update(user=found["user"][:100], system=found["system"][:200], cwd=cwd)
