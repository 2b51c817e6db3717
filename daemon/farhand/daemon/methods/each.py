"""Running one method on many hosts."""

from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase

import trio

from farhand.daemon.methods.containers import running
from farhand.daemon.nested_names import ENGINES, Step, last_step
from farhand.daemon.policy.addresses import matches
from farhand.daemon.requests.exchange import Exchange, Fields
from farhand.daemon.requests.route import chosen_host
from farhand.protocol import methods, requests
from farhand.protocol.errors import FarhandError

_PARALLEL = 256
_MAX_HOSTS = 10_000
_LISTING_SECONDS = 120

Perform = Callable[[Exchange], Awaitable[Fields | FarhandError]]


# Each host, with the reason if it stands for containers that could not be listed.
Hosts = dict[str, FarhandError | None]


def _has_wildcard(text: str) -> bool:
    return bool(set(text) & set("*?"))


async def expand(exchange: Exchange, text: str) -> Hosts:
    hosts: Hosts = {}
    for word in (word.strip() for word in text.split(",") if word.strip()):
        hosts |= await _named_by(exchange, word)
    if not 0 < len(hosts) <= _MAX_HOSTS:
        raise FarhandError("invalid_request", f"give from 1 to {_MAX_HOSTS:,} hosts")
    return hosts


async def _named_by(exchange: Exchange, word: str) -> Hosts:
    if not _has_wildcard(word):
        return {chosen_host(exchange, word): None}
    user, at, pattern = word.rpartition("@")
    outer, step = last_step(word)
    names = [name for name in exchange.caller.configured_hosts() if matches(name, pattern)]
    if step is None or names:  # an alias can look like a nested host
        if not names:
            hint = "; for containers, write PARENT+KIND.PATTERN" * ("+" in word)
            raise FarhandError("not_found", f"no host in the ssh config matches {word!r}{hint}")
        return dict.fromkeys(user + at + name for name in names)
    parents = await _named_by(exchange, outer)
    if not _has_wildcard(step.target):
        return {f"{parent}{step}": error for parent, error in parents.items()}
    if step.kind not in ENGINES:
        raise FarhandError("invalid_request", f"`+{step.kind}.` takes one name, and no pattern")
    if not (hosts := await _containers(exchange, parents, step)):
        raise FarhandError("not_found", f"nothing that is running matches {word!r}")
    return hosts


async def _containers(exchange: Exchange, parents: Hosts, step: Step) -> Hosts:
    found: dict[str, Hosts] = {p: {f"{p}{step}": error} for p, error in parents.items()}
    limiter = trio.CapacityLimiter(_PARALLEL)

    async def ask(parent: str) -> None:
        error = FarhandError("timeout", f"{step.kind} listed nothing in {_LISTING_SECONDS} s")
        async with limiter:
            try:
                with trio.move_on_after(_LISTING_SECONDS):
                    listed = await running(exchange, parent, step.kind)
                    steps = {host: host.removeprefix(parent) for host in listed}
                    found[parent] = {h: None for h in listed if fnmatchcase(steps[h], str(step))}
                    return
            except FarhandError as refusal:
                error = refusal
        found[parent] = {f"{parent}{step}": error}

    async with trio.open_nursery() as nursery:
        for parent in (parent for parent, error in parents.items() if error is None):
            nursery.start_soon(ask, parent)
    exchange.host = None
    return {host: error for hosts in found.values() for host, error in hosts.items()}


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
    method = methods.named(request.method)
    field = "to_host" if "to_host" in method.request.__struct_fields__ else "host"
    sample = requests.parse(method.name, method.request, [request.params])
    if not isinstance(sample, requests.OnHost) or getattr(sample, "input", False):
        raise FarhandError("invalid_request", f"this {request.method} cannot run on many hosts")
    unlisted, failed = await expand(exchange, request.hosts), set()
    hosts, limiter = list(unlisted), trio.CapacityLimiter(_PARALLEL)

    async def run(host: str) -> None:
        async def emit(fields: Fields) -> None:
            await exchange.emit({**fields, "host": host})

        outcome: Fields | FarhandError
        if error := unlisted[host]:
            outcome = FarhandError(error.code, f"{host}: {error.message[-1000:]}", host=host)
        else:
            one = requests.parse(method.name, method.request, [{**request.params, field: host}])
            async with limiter:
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
