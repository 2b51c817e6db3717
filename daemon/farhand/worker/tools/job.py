"""The job tools."""

from __future__ import annotations

import errno
import os
import time
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.commands.job_ports import once_listening, with_ports, without_ports
from farhand.worker.commands.jobs import Job, find_job, start_job
from farhand.worker.commands.log_page import log_page
from farhand.worker.commands.setup import CommandSetup
from farhand.worker.commit.intent_log import discard, wait_for_lock

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results
    from farhand.worker.contract import operations

_POLL_SECONDS = 0.1
_TERM_SECONDS = 2
_LINGER_SECONDS = 0.5  # for the last output, where a background child keeps the log open
_PIECE_BYTES = 1 << 18


@implements(lambda: operations.JOB_START)
def job_start(call: Call, request: operations.StartJob) -> results.JobResult:
    setup = CommandSetup(call, request.command, request.env)
    private, script = call.machine.private, os.fsencode(request.command)

    def start_in(jobs: str) -> Job:
        with ExitStack() as stack:
            every = map(call.system.open_directory, private.find("jobs"))
            wait_for_lock([stack.enter_context(directory) for directory in every], call.check)
            new = Job(call.machine, f"{jobs}/{request.job}")
            return start_job(call, new, request.token, script, setup)

    return private.with_room("jobs", start_in).describe()


@implements(lambda: methods.JOB_LIST)
def job_list(call: Call, request: requests.OnHost) -> results.JobListResult:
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
    state = found.describe()
    if offset < 0:
        offset = max(0, found.log_size() + offset)
    if request.stream or request.follow:
        run = _keep_to_run(call, found, request.run)
        return _stream_log(call, found, run, offset, request.follow)
    _await_last_output(call, found, state)
    text, start, end, more = log_page(
        found, offset, running=state["state"] == "running", redraws=request.render
    )
    return {**state, "text": text, "next_offset": end, "dropped": start - offset, "truncated": more}


def _await_last_output(call: Call, job: Job, state: results.JobResult) -> None:
    deadline = time.monotonic() + _LINGER_SECONDS
    while state["state"] == "exited" and time.monotonic() < deadline:
        if call.system.stat_or_none(f"{job.directory}/closed") or not job.is_supervised():
            return
        call.pause(0.01)


def _keep_to_run(call: Call, job: Job, run: str | None) -> str:
    """The run to watch. The daemon is told which, so that it can ask for it after a lost link."""
    if run is None:
        run = job.run()
        call.emit({"run": run})
    return run


def _require_run(job: Job, run: str) -> None:
    """Call this after looking at the job, to be sure that what was seen belongs to `run`."""
    if job.run() != run:
        raise FarhandError(
            "not_found",
            f"the job {job.name} has ended, and was removed or started again before "
            "its status could be read",
        )


def _stream_log(call: Call, job: Job, run: str, offset: int, follow: bool) -> results.JobLogsResult:
    dropped = 0
    while True:
        state = job.describe()
        _await_last_output(call, job, state)
        end = job.log_size()
        _require_run(job, run)
        while offset < end:
            start, data = job.read_log(offset, _PIECE_BYTES)
            _require_run(job, run)
            dropped, offset = dropped + start - offset, start + len(data)
            call.emit({"data": data, "next_offset": offset})
        if not follow or state["state"] != "running":
            return {
                **state,
                "text": "",
                "next_offset": offset,
                "dropped": dropped,
                "truncated": False,
            }
        call.pause(_POLL_SECONDS)


@implements(lambda: operations.JOB_WAIT)
def job_wait(call: Call, request: operations.WaitForJob) -> results.JobWithPorts:
    job = find_job(call.machine, request.job)
    run = _keep_to_run(call, job, request.run)
    while True:
        state = job.describe()
        _require_run(job, run)
        if request.port and (seen := once_listening(call.machine, job, state, request.port)):
            return seen
        if state["state"] != "running":
            return without_ports(state)
        call.pause(_POLL_SECONDS)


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
    _await_last_output(call, found, state)
    call.system.remove_tree(found.directory)
    return state
