"""farhand job."""

from __future__ import annotations

import os

from farhand.client.cli import output
from farhand.client.cli.calling import ON_HOST, View, call, chosen_host, is_many, split_target
from farhand.client.cli.command import Arguments, Command, Option, UsageError
from farhand.client.cli.contents import Bytes
from farhand.client.cli.shell import BASH, ENV, command_params
from farhand.client.connection import daemon_lost
from farhand.protocol.errors import FarhandError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from farhand.client.connection import Fields

_DAEMON_RESTARTS = 5


class _Started(View):
    def result(self, result: Fields) -> None:
        self.out(f"{output.name(result['job'])}\n")


class _Table(View):
    def result(self, result: Fields) -> None:
        rows = [
            (j["job"], j["state"], j["exit_code"], output.moment(j["started"]), j["command"][:60])
            for j in result["jobs"]
        ]
        self.out(output.table(("JOB", "STATE", "EXIT", "STARTED", "COMMAND"), rows))


class _Log(Bytes):
    """Keeps `params` fit to go on from where it has got to."""

    def __init__(self, params: Fields) -> None:
        super().__init__()
        self._params = params

    def data(self, part: Fields) -> None:
        super().data(part)
        self._params["offset"] = part["next_offset"]

    def result(self, result: Fields) -> None:
        if result["dropped"]:
            self.warn(
                f"{result['dropped']:,} bytes of output are missing: "
                "they were too old to keep, or the host's disk was full"
            )


class _Ended(View):
    def result(self, result: Fields) -> None:
        if result["state"] == "lost":
            self.warn(f"the job {result['job']} vanished without an exit status")

    def status(self, result: Fields) -> int:
        return 255 if result["exit_code"] is None else int(result["exit_code"]) % 256


def _start(arguments: Arguments) -> int:
    params = command_params(arguments, arguments.words[1:])
    # Named here, so that it has one name on many hosts.
    params["job"] = arguments.text("name") or os.urandom(4).hex()
    return call(arguments, "job_start", None, params, _Started)


def _outlasting_daemon(
    arguments: Arguments, method: str, host: str | None, params: Fields, view: Callable[[], View]
) -> int:
    """The daemon sees to lost links. Its own end is for the client to get over."""
    resumable = not (arguments.flag("json") or is_many(chosen_host(arguments, host)))
    for _ in range(_DAEMON_RESTARTS if resumable else 0):
        try:
            return call(arguments, method, host, params, view)
        except FarhandError as error:
            if error.message != daemon_lost(method).message:
                raise
    return call(arguments, method, host, params, view)


def _wait(arguments: Arguments, host: str | None, params: Fields) -> int:
    """As for bash, a failure of farhand's must not pass for the command's own status."""
    try:
        return _outlasting_daemon(arguments, "job_wait", host, params, _Ended)
    except FarhandError as error:
        output.report(error, as_json=arguments.flag("json"))
        return BASH.status_for(error)


def _run(arguments: Arguments) -> int:
    action = arguments.words[0] if arguments.words else ""
    if action == "start":
        return _start(arguments)
    if action == "ls":
        named = arguments.positional("ls", "HOST", defaults=[""])[1]
        return call(arguments, "job_list", named.removesuffix(":") or None, {}, _Table)
    if action not in ("logs", "wait", "kill", "rm"):
        raise UsageError("say what to do: start, ls, logs, wait, kill or rm")
    host, job = split_target(arguments.positional(action, "JOB")[1])
    params: Fields = {"job": job}
    if action == "wait":
        return _wait(arguments, host, params)
    if action == "logs":
        follow, offset = arguments.flag("follow"), arguments.integer("offset")
        params |= {"stream": True, "follow": follow, "offset": offset}
        return _outlasting_daemon(arguments, "job_logs", host, params, lambda: _Log(params))
    return call(arguments, "job_kill" if action == "kill" else "job_remove", host, params)


JOB = Command(
    _run,
    usage="start [OPTIONS] COMMAND\nls [OPTIONS] [HOST]\nlogs|wait|kill|rm [OPTIONS] [HOST:]JOB",
    summary="Run a command that outlives the connection",
    details="`start` prints the job's name. `wait` exits with the job's status. `kill` ends its "
    "whole process group. The last 56 MiB of output are kept, and a finished job for a week.",
    options=(
        Option("--name NAME", "start: call the job this; starting it again does nothing"),
        ENV,
        Option("-f --follow", "logs: go on until the job ends"),
        Option("--offset N", "logs: start at byte N, or N before the end if negative"),
        *ON_HOST,
    ),
    examples=(
        "farhand job start -H gpu1 --name train 'python train.py'",
        "farhand job logs -f gpu1:train",
        "farhand job wait gpu1:train && farhand cp gpu1:model.pt .",
    ),
)
