"""Methods that run commands: bash and the jobs."""

import os
import re

import msgspec
import trio

from farhand.daemon.hosts.host import UNANSWERED
from farhand.daemon.hosts.link import LinkLost, RemoteCall, checked
from farhand.daemon.methods.forwarding import Forwarder
from farhand.daemon.requests.exchange import Exchange, Fields, Inbox
from farhand.daemon.requests.route import open_route
from farhand.protocol import methods, requests, results
from farhand.protocol.errors import FarhandError
from farhand.worker.contract import operations

_INPUT_WINDOW_BYTES = 1 << 20
_JOB_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")


async def bash(exchange: Exchange, request: requests.Bash) -> results.BashResult:
    route = await open_route(exchange, request)
    try:
        return await route.call(
            methods.BASH,
            msgspec.structs.replace(request, env=route.host.options.env | request.env),
            Forwarder(exchange) if request.stream or request.progress else None,
            may_retry=lambda: False,
            alongside=None if exchange.inbox is None else _InputPump(exchange.inbox).run,
        )
    except LinkLost as error:
        message = f"{error}, so the command may have run wholly, partly or not at all"
        raise FarhandError("outcome_unknown", message) from error


class _InputPump:
    """Input is kept until the host has used some, in case it wants a new login before it starts."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._kept: list[bytes] = []

    async def run(self, call: RemoteCall[results.BashResult]) -> None:
        fed = sum(map(len, self._kept))
        for data in self._kept:
            call.feed(data)
        while data := await self._inbox.get():
            if call.unused_input == fed:
                self._kept.append(data)
            call.feed(data)
            fed += len(data)
            while call.unused_input > _INPUT_WINDOW_BYTES:
                await call.news.wait()
        call.feed(b"")


async def job_start(exchange: Exchange, request: requests.JobStart) -> results.JobResult:
    name = _job_name(request.job or os.urandom(4).hex())
    route = await open_route(exchange, request)
    try:
        # It is safe to send again, as a second start with the same token does nothing.
        env = route.host.options.env | request.env
        start = operations.StartJob(name, request.command, env, os.urandom(8).hex())
        return await route.call(operations.JOB_START, start)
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
        f"the job {name} may have started; look in the list of jobs before starting it again",
        job=name,
    )


async def job_logs(exchange: Exchange, request: requests.JobLogs) -> results.JobLogsResult:
    """Following goes on across lost links, from where it had got to."""
    name, dropped = _job_name(request.job), None
    asked = operations.ReadJobLog(
        name, request.offset, request.stream, request.follow, request.render
    )

    async def forward(fields: Fields) -> None:
        nonlocal dropped
        if "run" in fields:
            asked.run = checked(fields, operations.JobRun)["run"]
            return
        part = checked(fields, operations.JobLogPart)
        gap = part["next_offset"] - len(part["data"]) - asked.offset if asked.offset >= 0 else 0
        dropped, asked.offset = (dropped or 0) + max(0, gap), part["next_offset"]
        await exchange.emit(part)

    route = await open_route(exchange, request)
    result = await route.call(operations.JOB_LOGS, asked, forward, patient=request.follow)
    return result if dropped is None else {**result, "dropped": dropped}


async def job_wait(exchange: Exchange, request: requests.JobWait) -> results.JobWithPorts:
    """Waiting goes on across lost links, for the same run of the job."""
    asked = operations.WaitForJob(_job_name(request.job), request.run, request.port)

    async def note_run(fields: Fields) -> None:
        asked.run = checked(fields, operations.JobRun)["run"]
        if request.stream:
            await exchange.emit({"run": asked.run})

    route = await open_route(exchange, request)
    return await route.call(operations.JOB_WAIT, asked, note_run, patient=True)


async def on_job(exchange: Exchange, request: requests.OnJob) -> Fields:
    """A kill is safe to send again."""
    _job_name(request.job)
    route, removes = await open_route(exchange, request), exchange.method is methods.JOB_REMOVE
    try:
        result: Fields = await route.call(exchange.method, request, may_retry=lambda: not removes)
    except LinkLost as error:
        message = f"{error}, so the {exchange.method.name} may or may not have happened"
        raise FarhandError("outcome_unknown", message) from error
    return result


def _job_name(name: str) -> str:
    if not _JOB_NAME.fullmatch(name):
        raise FarhandError(
            "invalid_request",
            f"{name!r} is not a job name: use up to 64 letters, digits, _ . and -",
        )
    return name
