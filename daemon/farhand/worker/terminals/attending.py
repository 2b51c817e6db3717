"""The three ways to use a job's terminal: to type and read, to see its screen, and to attach."""

from __future__ import annotations

import os
import sys
from contextlib import closing, suppress
from typing import TYPE_CHECKING, cast

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call
from farhand.worker.commands.jobs import LOGIN, Job
from farhand.worker.commands.log_reader import LogReader, require_run
from farhand.worker.commands.transcript import FirstMatch, Transcript, Wait, watch
from farhand.worker.contract.terminal import Message

from .connection import Connection, terminal_size
from .drawing import QUESTION, Screens, whole_length
from .keys import key

if TYPE_CHECKING:
    from farhand.protocol import requests, results
    from farhand.worker.contract import operations

_MAX_LINE_BYTES = 4096 if sys.platform == "linux" else 1024  # where the kernel edits lines
_REPLAYED_BYTES = 1 << 20
_STEP_BYTES = 1 << 16
_REPAINT = Wait(seconds=2, quiet=0.4)


def converse(
    call: Call,
    job: Job,
    run: str,
    first_match: FirstMatch | None,
    wait: Wait,
    typing: operations.SendToJob | None,
) -> operations.JobOutput:
    """Type, and return the output that follows. With nothing to type, all that is still unread."""
    with closing(Connection(call, job)) as holder:
        require_run(job, run)
        typist = typing.typist if typing else os.urandom(8).hex()
        holder.send(typist=typist, typed=0, person=False, unread=typing is None)
        greeting = holder.await_message("prompt")
        transcript = Transcript(first_match, (greeting or {}).get("size", terminal_size(job))[1])
        if greeting is None:
            if typing is not None:
                raise _has_ended(job, may_have_typed=typing.run is not None)
            transcript.next_offset = max(0, job.log_size() - _REPLAYED_BYTES)
        else:
            transcript.next_offset = greeting["offset"]
            # A program that edits its own lines does its own echoing too.
            hidden = greeting["edits_lines"] and not greeting["echoes"]
            echo = typing.text.split("\r") if typing and not hidden else []
            transcript.follow(greeting["prompt"], echo)
            if typing is not None and not greeting["typed"]:
                holder.send(keys=_keys(typing, greeting))

        ended_by = watch(call, transcript, lambda s: _read(holder, transcript, s), wait)
        screen = _screen(call, holder, transcript, only_alternate=True)
        if holder.is_open:
            holder.send(read=transcript.next_offset)
            state = job.describe()
        else:
            log = _ended_log(call, job, run, transcript.next_offset)
            for data in log.pieces():
                transcript.add(data, log.offset)
            state, ended_by = log.state, "exit" if transcript.matched is None else "pattern"
    result = cast("operations.JobOutput", transcript.result(state, ended_by))
    result["unread"] = greeting["unread"] if greeting else 0
    if screen is not None:
        result["screen"] = screen
    return result


def _has_ended(job: Job, *, may_have_typed: bool) -> FarhandError:
    if may_have_typed:
        message = f"the job {job.name} ended while the link was lost, perhaps after taking the keys"
        return FarhandError("outcome_unknown", f"{message}; see its log", job=job.name)
    return FarhandError("not_found", f"the job {job.name} has ended, so nothing was typed")


def _keys(typing: operations.SendToJob, greeting: Message) -> bytes:
    if greeting["is_full"]:
        raise FarhandError("busy", "the program has not read earlier input, so nothing was typed")
    named = [key(name, application_keys=greeting["application_keys"]) for name in typing.key_names]
    keys = "".join([typing.text, *named]).encode(errors="surrogateescape")
    if greeting["edits_lines"] and max(map(len, keys.split(b"\r"))) >= _MAX_LINE_BYTES:
        raise FarhandError(
            "too_large",
            f"the terminal would cut a line at {_MAX_LINE_BYTES - 1:,} bytes, so nothing was "
            "typed; send shorter lines, or write the text to a file",
        )
    return keys


def _read(holder: Connection, transcript: Transcript, seconds: float) -> bool:
    if message := holder.receive(seconds):
        transcript.add(message["data"], message["next_offset"])
        transcript.cut |= bool(message["skipped"])
    return holder.is_open


def _screen(
    call: Call, holder: Connection, transcript: Transcript, *, only_alternate: bool
) -> operations.Drawn | None:
    """Output that arrives meanwhile is added to the transcript."""

    def ask(*, mend: bool) -> Message | None:
        holder.send(draw=mend, only_alternate=only_alternate)
        while holder.is_open:
            if "drawing" in (message := holder.receive(60) or {}):
                return message
            if message:
                transcript.add(message["data"], message["next_offset"])
        return None

    if (answer := ask(mend=True)) and answer["mending"]:
        watch(call, transcript, lambda seconds: _read(holder, transcript, seconds), _REPAINT)
        answer = ask(mend=False)
    if answer is None or answer["drawing"] is None:
        return None
    return {"drawing": answer["drawing"], "size": answer["size"]}


def _ended_log(call: Call, job: Job, run: str, offset: int) -> LogReader:
    """The holder closes its socket a moment before the job's status is written."""
    while job.is_running() and job.run() == run:
        call.pause(0.003)
    return LogReader(call, job, run, offset)


def _last_screens(job: Job, log: LogReader) -> Screens:
    screens, rest = Screens(terminal_size(job)), b"".join(log.pieces())
    while rest:
        length = whole_length(rest[:_STEP_BYTES]) or len(rest)
        screens.add(rest[:length])
        rest = rest[length:]
    return screens


def screen(call: Call, job: Job) -> operations.JobScreen:
    with closing(Connection(call, job)) as holder:
        holder.send(typist=os.urandom(8).hex(), typed=0, person=False, unread=False)
        holder.await_message("prompt")
        drawn = _screen(call, holder, Transcript(None, None), only_alternate=False)
    if drawn is None:
        screens = _last_screens(job, _ended_log(call, job, job.run(), -_REPLAYED_BYTES))
        drawn = {"drawing": screens.repaint(), "size": screens.size}
    return {**job.describe(), "screen": drawn}


def attach(call: Call, job: Job, run: str, request: requests.JobAttach) -> results.JobResult:
    """The call's input is already in the holder's messages, so it is only passed on."""
    offset, typed, passed_on, exit_code = request.offset, request.typed, 0, None
    with closing(Connection(call, job)) as holder:
        state = job.describe()
        require_run(job, run)
        holder.send(
            typist=request.typist or os.urandom(8).hex(),
            typed=typed,
            person=True,
            size=request.size and tuple(request.size),
            offset=offset,
            repaint=request.repaint,
        )
        while holder.is_open:
            while call.input:
                passed_on += len(data := call.input.popleft())
                holder.send_packed(data)
            if passed_on >= _STEP_BYTES and not holder.unsent:
                call.acknowledge_input(passed_on)
                passed_on = 0
            message = holder.receive(60) or {}
            exit_code = message.get("exit_code", exit_code)
            if "data" in message:
                offset, typed = message["next_offset"], message["typed"]
                call.emit(cast("operations.TerminalPart", message))
    if exit_code is None:
        state = _show_rest_of_log(call, job, run, offset, typed)
    else:
        state = {**state, "state": "exited", "exit_code": exit_code}
    _remove_if_login(call, job, run)
    return state


def _show_rest_of_log(
    call: Call, job: Job, run: str, offset: int | None, typed: int
) -> results.JobResult:
    log = _ended_log(call, job, run, -_REPLAYED_BYTES)
    if offset is not None and offset >= log.offset:
        log.offset, skipped = offset, 0
        data = QUESTION.sub(b"", b"".join(log.pieces()))
    else:
        data = _last_screens(job, log).replay()
        skipped = 0 if offset is None else log.offset - offset
    call.emit({"data": data, "next_offset": log.offset, "typed": typed, "skipped": skipped})
    return log.state


def _remove_if_login(call: Call, job: Job, run: str) -> None:
    """What a person's shell showed is not left on the disk once they have seen it end."""
    with suppress(OSError):  # another viewer may be removing it too
        if job.link(LOGIN) is not None:
            while job.is_supervised() and job.run() == run:
                call.pause(0.003)
            if job.run() == run:
                call.system.remove_tree(job.directory)
