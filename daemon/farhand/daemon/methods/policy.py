"""Methods about the policy: explaining it, sealing directories, and reading the record."""

import json
import os
from collections import deque
from dataclasses import replace
from itertools import islice

import msgspec
import trio

from farhand.daemon.hosts.link import Fields, Guard, checked
from farhand.daemon.policy import signatures
from farhand.daemon.policy.addresses import matches
from farhand.daemon.policy.policy import Access
from farhand.daemon.policy.record import MAX_UNREAD
from farhand.daemon.requests.exchange import Exchange
from farhand.daemon.requests.mutation import Change, mutate
from farhand.daemon.requests.route import open_route
from farhand.protocol import requests
from farhand.protocol.errors import FarhandError
from farhand.worker.policy import seals
from farhand.worker.policy.guard import SEALED

_ACCESS = {
    **dict.fromkeys(("read", "find", "grep", "ls", "stat", "watch"), Access.READ),
    **dict.fromkeys(("write", "edit", "mkdir", "remove", "rename", "copy", "cp"), Access.WRITE),
    **dict.fromkeys(("bash", "job", "job_start"), Access.COMMAND),
}
_DEFAULT_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")
_RECORDS_PER_PART = 500


async def policy_check(exchange: Exchange, request: requests.PolicyCheck) -> Fields:
    if (access := _ACCESS.get(request.tool)) is None:
        raise FarhandError("invalid_request", f"the tool must be one of {', '.join(_ACCESS)}")
    whole = request.tool in ("remove", "rename")
    params = {"path": request.path, "write": access is Access.WRITE, "whole": whole}
    params["lenient"] = request.tool in ("read", "edit", "find", "grep", "ls")
    try:
        client = (request.client,) if request.client else None
        route = await open_route(exchange, request, access, client=client)
        path = checked((await route.call("judge", params)).get("path"), str)
    except FarhandError as error:
        if error.code != "denied":
            raise
        return {"allowed": False, "reason": error.message}
    rules, exchange.would_block = exchange.would_block, set()  # a question, not an attempt
    if rules:
        return {
            "allowed": True,
            "reason": f"only in shadow mode: {'; '.join(sorted(rules))} would refuse",
        }
    return {"allowed": True, "reason": f"no rule stands against {request.tool} of {path}"}


class _Sealed(msgspec.Struct):
    sha256: str
    executable: bool


class _Contents(msgspec.Struct):
    path: str
    files: dict[str, _Sealed]
    links: dict[str, str]


async def seal(exchange: Exchange, request: requests.Seal) -> Fields:
    if exchange.caller.agent:
        raise FarhandError("denied", "an agent may not seal a directory", rule="agents never seal")
    route = await open_route(exchange, request, Access.WRITE)

    def unsealed(guard: Guard | None) -> Guard | None:
        rules = [rule for rule in (guard.rules if guard else ()) if rule[1] != SEALED]
        return exchange.core.policy.guard(rules)

    standing = route.standing
    route.standing = replace(
        standing, guard=unsealed(standing.guard), guard_here=unsealed(standing.guard_here)
    )
    contents = checked(await route.call("manifest", {"path": request.path}), _Contents)
    files = {name: msgspec.structs.asdict(entry) for name, entry in contents.files.items()}
    fields = {"format": seals.FORMAT, "files": files, "links": contents.links}
    manifest = json.dumps(fields, indent=1, sort_keys=True).encode() + b"\n"
    if len(manifest) > seals.MAX_SEAL_BYTES - (1 << 14) or seals.SIGNATURE_START in manifest:
        raise FarhandError("too_large", f"the names in {contents.path} do not fit in a seal")

    async def answer(question: str, style: str) -> str | None:
        secret = None if style == "none" else True
        return await exchange.ask(route.host.name, question, secret) if exchange.ask else None

    key = request.key or _default_key(exchange.caller.env.get("HOME", "~"))
    with exchange.core.prompts.relayed(exchange.caller.env, answer) as env:
        content = await signatures.sign(manifest, key, env)
    path = f"{contents.path}/{seals.SEAL_NAME}"
    params = {"path": path, "content": content, "in_place": False, "within": path}
    await mutate(route, Change("write", params, [path]))
    return {"path": contents.path, "files": len(files), "key": key}


def _default_key(home: str) -> str:
    for name in _DEFAULT_KEYS:
        if os.path.exists(path := os.path.expanduser(f"{home}/.ssh/{name}")):
            return path
    raise FarhandError("not_found", "there is no key in ~/.ssh to sign with; give one with --key")


def _wanted(entry: Fields, request: requests.Log) -> bool:
    would_block = "would-block" if "would_block" in entry else None
    for pattern, values in (
        (request.host, (entry.get("host"), entry.get("to_host"))),
        (request.client, (entry.get("client"), entry.get("name"))),
        (request.method, (entry.get("method"),)),
        (request.outcome, (entry.get("outcome"), would_block)),
    ):
        if pattern and not any(
            matches(name, pattern) for v in values if v for name in (v, v.rpartition("@")[2])
        ):
            return False
    return bool(entry.get("time", 0) >= (request.since or 0))


async def log(exchange: Exchange, request: requests.Log) -> Fields:
    record, count = exchange.core.record, 0

    async def send(entries: list[Fields]) -> None:
        nonlocal count
        for start in range(0, len(entries), _RECORDS_PER_PART):
            await exchange.emit({"records": entries[start : start + _RECORDS_PER_PART]})
        count += len(entries)

    fresh: list[Fields] = []
    past, last = record.snapshot(), deque[Fields](maxlen=request.limit)
    record.followers.append(fresh)
    try:
        while batch := list(islice(past, _RECORDS_PER_PART)):
            last.extend(entry for entry in batch if _wanted(entry, request))
            if request.limit is None:
                await send(list(last))
                last.clear()
            await trio.lowlevel.checkpoint()
        await send(list(last))
        while request.follow:
            if len(fresh) >= MAX_UNREAD:
                raise FarhandError("too_large", "the record grows faster than it is being read")
            batch, fresh[:] = fresh[:], []
            await send([entry for entry in batch if _wanted(entry, request)])
            await trio.sleep(0.1)
    finally:
        record.followers[:] = [other for other in record.followers if other is not fresh]
    return {"count": count}
