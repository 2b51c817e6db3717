"""The job tools."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, cast

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.commands.job_ports import ports_of, with_ports
from farhand.worker.commands.jobs import Job, find_job, launch_script, start_job
from farhand.worker.commands.log_page import log_page
from farhand.worker.commands.log_reader import (
    POLL_SECONDS,
    LogReader,
    await_last_output,
    keep_to_run,
    require_run,
)
from farhand.worker.commands.plain_text import plain_text
from farhand.worker.commands.setup import CommandSetup
from farhand.worker.commands.transcript import FirstMatch, Transcript, Wait, watch, without_output
from farhand.worker.commit.intent_log import discard, wait_for_lock
from farhand.worker.contract.limits import MAX_BYTES
from farhand.worker.contract.shown_size import fitting_start

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results
    from farhand.worker.contract import operations

_TERM_SECONDS = 2
_QUIET_SECONDS = 0.5
_LATEST_BYTES, _LATEST_LINES = 4000, 20


@contextmanager
def _matcher(call: Call, pattern: str | None) -> Iterator[FirstMatch | None]:
    if pattern is None:
        yield None
        return
    from farhand.worker.search.line_pattern import LinePattern

    with closing(LinePattern(call, pattern)) as compiled:
        yield compiled.first_match


def _read_log(call: Call, log: LogReader, transcript: Transcript, seconds: float) -> bool:
    call.pause(min(seconds, POLL_SECONDS))
    transcript.next_offset = log.offset
    for data in log.pieces():
        transcript.add(data, log.offset)
        if transcript.matched is not None:
            break
    return log.state["state"] == "running"


@implements(lambda: operations.JOB_START)
def job_start(call: Call, request: operations.StartJob) -> operations.JobOutput:
    launch = _launcher(call, request)
    private, script = call.machine.private, os.fsencode(request.command)

    def start_in(jobs: str) -> Job:
        with ExitStack() as stack:
            every = map(call.system.open_directory, private.find("jobs"))
            wait_for_lock([stack.enter_context(directory) for directory in every], call.check)
            new = Job(call.machine, f"{jobs}/{request.job}")
            return start_job(call, new, request.token, script, launch)

    with _matcher(call, request.pattern) as first_match:  # a bad pattern must start nothing
        job = private.with_room("jobs", start_in)
        if not request.wait:
            return cast("operations.JobOutput", job.describe())
        wait = Wait(request.wait, None if first_match else _QUIET_SECONDS, needs_output=True)
        if request.terminal:
            from farhand.worker.terminals.attending import converse

            return converse(call, job, request.token, first_match, wait, None)
        transcript, log = Transcript(first_match, None), LogReader(call, job, request.token, 0)
        ended_by = watch(call, transcript, partial(_read_log, call, log, transcript), wait)
        return cast("operations.JobOutput", transcript.result(log.state, ended_by))


def _launcher(call: Call, request: operations.StartJob) -> Callable[[Job], None]:
    if request.terminal is None:
        return partial(launch_script, call, CommandSetup(call, request.command, request.env))
    from farhand.worker.terminals import require_python
    from farhand.worker.terminals.launch import launch_holder

    require_python(call.system)
    setup = CommandSetup(call, request.command, request.env, terminal=True, logs_in=request.login)
    rows, columns = request.terminal
    return partial(launch_holder, call, setup, (rows, columns))


@implements(lambda: operations.JOB_SEND)
def job_send(call: Call, request: operations.SendToJob) -> operations.JobOutput:
    from farhand.worker.terminals.attending import converse

    job = find_job(call.machine, request.job)
    with _matcher(call, request.pattern) as first_match:
        wait = Wait(quiet=request.quiet or (None if first_match else _QUIET_SECONDS))
        typing = request if request.text or request.key_names else None
        return converse(call, job, keep_to_run(call, job, request.run), first_match, wait, typing)


@implements(lambda: operations.JOB_SCREEN)
def job_screen(call: Call, request: requests.OnJob) -> operations.JobScreen:
    from farhand.worker.terminals.attending import screen

    return screen(call, find_job(call.machine, request.job))


@implements(lambda: methods.JOB_ATTACH)
def job_attach(call: Call, request: requests.JobAttach) -> results.JobResult:
    from farhand.worker.terminals.attending import attach

    job = find_job(call.machine, request.job)
    return attach(call, job, keep_to_run(call, job, request.run), request)


@implements(lambda: methods.JOB_LIST)
def job_list(call: Call, request: requests.JobList) -> results.JobListResult:
    jobs = []
    for directory in call.machine.private.find("jobs"):
        for name, _ in call.system.entries(directory):
            with suppress(FarhandError):  # it is just being started or removed
                job = Job(call.machine, f"{directory}/{name}")
                jobs.append((job, job.describe()))
    return {"jobs": sorted(with_ports(call.machine, jobs), key=lambda job: job["started"])}


@implements(lambda: operations.JOB_LOGS)
def job_logs(call: Call, request: operations.ReadJobLog) -> results.JobLogsResult:
    found, offset = find_job(call.machine, request.job), request.offset
    if request.stream or request.follow:
        log = LogReader(call, found, keep_to_run(call, found, request.run), offset)
        return _stream_log(call, log, request.follow)
    state = found.describe()
    await_last_output(call, found, state)
    if offset < 0:
        offset = max(0, found.log_size() + offset)
    cleans = request.render and "tty" in state
    text, start, end, more = log_page(
        found, offset, running=state["state"] == "running", redraws=request.render and not cleans
    )
    if cleans:
        text = fitting_start(plain_text(text.encode()))
    return {**state, "text": text, "next_offset": end, "dropped": start - offset, "truncated": more}


def _stream_log(call: Call, log: LogReader, follow: bool) -> results.JobLogsResult:
    while True:
        for data in log.pieces():
            call.emit({"data": data, "next_offset": log.offset})
        if not follow or log.state["state"] != "running":
            return {
                **log.state,
                "text": "",
                "next_offset": log.offset,
                "dropped": log.dropped,
                "truncated": False,
            }
        call.pause(POLL_SECONDS)


@implements(lambda: operations.JOB_WAIT)
def job_wait(call: Call, request: operations.WaitForJob) -> results.JobOutputResult:
    job = find_job(call.machine, request.job)
    run = keep_to_run(call, job, request.run)
    with _matcher(call, request.pattern) as first_match:
        transcript = Transcript(first_match, None)
        if first_match is not None:
            log = LogReader(call, job, run, request.offset or 0)
            ended_by = watch(call, transcript, partial(_read_log, call, log, transcript), Wait())
            return transcript.result(log.state, ended_by, _LATEST_BYTES, _LATEST_LINES)

    state = job.describe()
    ports: list[int] = []

    def is_pending(seconds: float) -> bool:
        nonlocal state, ports
        if seconds:
            call.pause(min(seconds, POLL_SECONDS))
            state = job.describe()
        require_run(job, run)
        if request.port and state["state"] == "running":
            ports = ports_of(call.machine, job)
        return state["state"] == "running" and request.port not in ports

    ended_by = watch(call, transcript, is_pending, Wait())
    if request.port in ports:
        return {**without_output(state), "ended_by": "port", "ports": ports}
    if ended_by == "exit" and not (request.render or request.port):
        return {**without_output(state), "ended_by": ended_by}
    follows = request.render and request.offset is not None
    log = LogReader(call, job, run, -4 * (MAX_BYTES if follows else _LATEST_BYTES))
    if follows:
        start = LogReader(call, job, run, request.offset or 0).offset
        transcript.cut, log.offset = log.offset > start, max(log.offset, start)
    if not _read_log(call, log, transcript, 0):
        ended_by = "exit"
    caps = () if follows else (_LATEST_BYTES, _LATEST_LINES)
    return transcript.result(log.state, ended_by, *caps)


@implements(lambda: methods.JOB_KILL)
def job_kill(call: Call, request: requests.OnJob) -> results.JobResult:
    found = find_job(call.machine, request.job)
    if found.describe()["state"] != "lost" and found.is_supervised():
        _link_if_possible(call, "yes", f"{found.directory}/killing")
        for name in ("TERM", "KILL"):
            found.signal(name)
            deadline = time.monotonic() + _TERM_SECONDS
            while found.is_supervised() and time.monotonic() < deadline:
                time.sleep(0.01)
        if found.is_supervised():
            raise FarhandError("busy", f"the job {request.job} has not died, even of SIGKILL")
        discard(call.machine, f"{found.directory}/reserve")
        _link_if_possible(call, "137", f"{found.directory}/exit")
    return found.describe()


def _link_if_possible(call: Call, value: str, path: str) -> None:
    """The link may be there already, and a job that has filled the disk must still be killed."""
    try:
        call.system.symlink(value, path)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            raise


@implements(lambda: methods.JOB_REMOVE)
def job_remove(call: Call, request: requests.OnJob) -> results.JobResult:
    found = find_job(call.machine, request.job)
    state = found.describe()
    if state["state"] == "running":
        raise FarhandError("busy", f"the job {request.job} is still running; kill it first")
    await_last_output(call, found, state)
    call.system.remove_tree(found.directory)
    return state
