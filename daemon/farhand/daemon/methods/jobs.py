"""The methods of jobs. Those that need a terminal are in `terminals`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from farhand.daemon.hosts.host import UNANSWERED
from farhand.daemon.hosts.link import LinkLost, checked
from farhand.daemon.requests.exchange import Exchange, Fields
from farhand.daemon.requests.route import open_route
from farhand.protocol import methods, requests, results
from farhand.protocol.errors import FarhandError
from farhand.worker.contract import operations
from farhand.worker.contract.limits import ANSWER_SECONDS

_JOB_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")
_FIRST_OUTPUT_SECONDS = 2
_PATTERN_SECONDS = 10


async def job_start(exchange: Exchange, request: requests.JobStart) -> results.JobOutputResult:
    name = job_name(request.job or os.urandom(4).hex())
    route = await open_route(exchange, request)
    try:
        # It is safe to send again, as a second start with the same token does nothing.
        env = route.host.options.env | request.env
        start = operations.StartJob(name, request.command, env, os.urandom(8).hex())
        start.wait, start.pattern = _first_wait(exchange, request), request.pattern
        return await route.call(operations.JOB_START, start)
    except FarhandError as error:
        if route.sent and error.code in UNANSWERED:
            raise _perhaps_started(name) from error
        raise
    except trio.Cancelled:
        if route.sent:
            raise _perhaps_started(name) from None
        raise


def _first_wait(exchange: Exchange, request: requests.JobStart) -> float:
    """An agent sees nothing that it does not ask for, so it is shown how the job began."""
    if request.wait is not None:
        return request.wait
    if request.pattern is not None:
        return _PATTERN_SECONDS
    return _FIRST_OUTPUT_SECONDS if exchange.caller.agent else 0


def _perhaps_started(name: str) -> FarhandError:
    return FarhandError(
        "outcome_unknown",
        f"the job {name} may have started; look in the list of jobs before starting it again",
        job=name,
    )


async def job_logs(exchange: Exchange, request: requests.JobLogs) -> results.JobLogsResult:
    """Following goes on across lost links, from where it had got to."""
    name, dropped = job_name(request.job), None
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


async def job_wait(exchange: Exchange, request: requests.JobWait) -> results.JobOutputResult:
    """Waiting goes on across lost links, for the same run of the job."""
    asked = operations.WaitForJob(
        job_name(request.job), request.run, request.pattern, request.offset, request.render
    )
    asked.port = request.port

    async def note_run(fields: Fields) -> None:
        asked.run = checked(fields, operations.JobRun)["run"]
        if request.stream:
            await exchange.emit({"run": asked.run})

    route = await open_route(exchange, request)
    with time_to_answer(exchange):
        result = await route.call(operations.JOB_WAIT, asked, note_run, patient=True)
    # To a model this is news rather than a failure. A script must not take it for the job's end.
    if result.get("ended_by") == "deadline" and not exchange.caller.agent:
        text = result.get("text", "").rstrip()
        message = f"the wait timed out, and the job {asked.job} is still running"
        message += f". Its latest lines:\n{text}" if text else ". It has printed nothing"
        raise FarhandError("timeout", message, job=asked.job)
    return result


@contextmanager
def time_to_answer(exchange: Exchange) -> Iterator[None]:
    """The worker stops waiting at the caller's deadline, and its answer must still get here."""
    exchange.scope.deadline += ANSWER_SECONDS
    try:
        yield
    finally:
        exchange.scope.deadline -= ANSWER_SECONDS


async def on_job(exchange: Exchange, request: requests.OnJob) -> Fields:
    """A kill is safe to send again."""
    job_name(request.job)
    route, removes = await open_route(exchange, request), exchange.method is methods.JOB_REMOVE
    try:
        result: Fields = await route.call(exchange.method, request, may_retry=lambda: not removes)
    except LinkLost as error:
        message = f"{error}, so the {exchange.method.name} may or may not have happened"
        raise FarhandError("outcome_unknown", message) from error
    return result


def job_name(name: str) -> str:
    if not _JOB_NAME.fullmatch(name):
        raise FarhandError(
            "invalid_request",
            f"{name!r} is not a job name: use up to 64 letters, digits, _ . and -",
        )
    return name
