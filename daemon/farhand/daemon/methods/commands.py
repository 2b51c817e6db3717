"""Methods that run commands: bash and the jobs."""

import os
import re
from functools import partial

import trio

from farhand.daemon.hosts.host import UNANSWERED
from farhand.daemon.hosts.link import Fields, LinkLost, RemoteCall, checked
from farhand.daemon.methods.files import Forwarder, own_params
from farhand.daemon.policy.policy import Access
from farhand.daemon.requests.exchange import Exchange, Inbox
from farhand.daemon.requests.route import Route, open_route
from farhand.protocol import requests
from farhand.protocol.errors import FarhandError

_INPUT_WINDOW_BYTES = 1 << 20
_JOB_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")


def _with_environment(route: Route, request: requests.Bash | requests.JobStart) -> Fields:
    env = route.exchange.caller.env | request.env if route.as_caller else request.env
    return {**own_params(request), "env": env, "inherit": not route.as_caller}


async def bash(exchange: Exchange, request: requests.Bash) -> Fields:
    route = await open_route(exchange, request, Access.COMMAND)
    inbox = exchange.inbox
    if inbox is not None and route.standing.trust is not None:
        # A call that meets a new seal is made again, and would lose the input that it was fed.
        await route.call("judge", {"path": "/", "write": False, "whole": False, "lenient": False})
    try:
        return await route.call(
            "bash",
            _with_environment(route, request),
            Forwarder(exchange) if request.stream or request.progress else None,
            may_retry=lambda: False,
            alongside=None if inbox is None else partial(_pump_input, inbox),
        )
    except LinkLost as error:
        message = f"{error}, so the command may have run wholly, partly or not at all"
        raise FarhandError("outcome_unknown", message) from error


async def _pump_input(inbox: Inbox, call: RemoteCall) -> None:
    while data := await inbox.get():
        call.feed(data)
        while call.unused_input > _INPUT_WINDOW_BYTES:
            await call.news.wait()
    call.feed(b"")


async def job_start(exchange: Exchange, request: requests.JobStart) -> Fields:
    name = _job_name(request.job or os.urandom(4).hex())
    route = await open_route(exchange, request, Access.COMMAND)
    params = {**_with_environment(route, request), "job": name}
    try:
        return await route.call("job_start", params)  # the name makes a second start do nothing
    except FarhandError as error:
        if route.sent and error.code in UNANSWERED:
            raise _perhaps_started(name) from error
        raise
    except trio.Cancelled:
        if route.sent:
            raise _perhaps_started(name) from None
        raise


def _perhaps_started(name: str) -> FarhandError:
    return FarhandError(
        "outcome_unknown",
        f"the job {name} may have started; see `farhand job ls`, or start it again by that name",
        job=name,
    )


async def job_list(exchange: Exchange, request: requests.OnHost) -> Fields:
    return await (await open_route(exchange, request, Access.COMMAND)).call("job_list", {})


async def on_job(exchange: Exchange, request: requests.OnJob | requests.JobLogs) -> Fields:
    """Waiting and following go on across lost links, from where they had got to."""
    params = {**own_params(request), "job": _job_name(request.job)}
    patient = exchange.method == "job_wait" or bool(params.get("follow"))
    forward, dropped = Forwarder(exchange), 0

    async def on_part(part: Fields) -> None:
        nonlocal dropped
        offset, data = checked(part.get("next_offset"), int), checked(part.get("data"), bytes)
        dropped += max(0, offset - len(data) - params["offset"]) if params["offset"] >= 0 else 0
        params["offset"] = offset
        await forward(part)

    route = await open_route(exchange, request, Access.COMMAND)
    streams = on_part if "offset" in params else None
    result = await route.call(exchange.method, params, streams, patient=patient)
    return result if forward.untouched() else {**result, "dropped": dropped}


def _job_name(name: str) -> str:
    if not _JOB_NAME.fullmatch(name):
        raise FarhandError(
            "invalid_request",
            f"{name!r} is not a job name: use up to 64 letters, digits, _ . and -",
        )
    return name
