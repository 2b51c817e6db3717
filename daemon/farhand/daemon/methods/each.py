"""Running one method on many hosts."""

from collections.abc import Awaitable, Callable

import trio

from farhand.daemon.policy.addresses import matches
from farhand.daemon.requests.exchange import Exchange, Fields
from farhand.daemon.requests.route import chosen_host
from farhand.protocol import methods, requests
from farhand.protocol.errors import FarhandError

_PARALLEL = 256
_MAX_HOSTS = 10_000

Perform = Callable[[Exchange], Awaitable[Fields | FarhandError]]


def expand(exchange: Exchange, text: str) -> list[str]:
    hosts: dict[str, None] = {}
    for word in (word.strip() for word in text.split(",") if word.strip()):
        if not set(word) & set("*?"):
            hosts[chosen_host(exchange, word)] = None
            continue
        user, at, pattern = word.rpartition("@")
        names = [name for name in exchange.caller.configured_hosts() if matches(name, pattern)]
        if not names:
            raise FarhandError("not_found", f"no host in the ssh config matches {word!r}")
        hosts.update(dict.fromkeys(user + at + name for name in names))
    if not 0 < len(hosts) <= _MAX_HOSTS:
        raise FarhandError("invalid_request", f"give from 1 to {_MAX_HOSTS:,} hosts")
    return list(hosts)


def _has_failed(method: str, outcome: Fields | FarhandError) -> bool:
    if isinstance(outcome, FarhandError):
        return True
    # The other job methods report an exit code too, but it is not theirs.
    if method == "job_wait" and outcome.get("ended_by") in ("pattern", "port"):
        return False
    if method in ("bash", "job_wait"):
        return bool(outcome["exit_code"] != 0)
    return bool(outcome.get("failed"))


async def each(exchange: Exchange, request: requests.Each, perform: Perform) -> Fields:
    hosts, failed = expand(exchange, request.hosts), set()
    method = methods.named(request.method)
    field = "to_host" if "to_host" in method.request.__struct_fields__ else "host"
    sample = requests.parse(method.name, method.request, [request.params])
    if not isinstance(sample, requests.OnHost) or getattr(sample, "input", False):
        raise FarhandError("invalid_request", f"this {request.method} cannot run on many hosts")
    limiter = trio.CapacityLimiter(_PARALLEL)

    async def run(host: str) -> None:
        async def emit(fields: Fields) -> None:
            await exchange.emit({**fields, "host": host})

        async with limiter:
            one = requests.parse(method.name, method.request, [{**request.params, field: host}])
            outcome = await perform(
                Exchange(exchange.core, exchange.caller, method, one, emit, exchange.ask)
            )
        if _has_failed(request.method, outcome):
            failed.add(host)
        if isinstance(outcome, FarhandError):
            await emit({"error": outcome.to_wire()})
        else:
            await emit({"result": outcome})

    await exchange.emit({"hosts": hosts})
    async with trio.open_nursery() as nursery:
        for host in hosts:
            nursery.start_soon(run, host)
    return {"hosts": hosts, "failed": [host for host in hosts if host in failed]}
