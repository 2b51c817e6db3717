"""farhand job."""

from __future__ import annotations

from farhand.client.cli import output
from farhand.client.cli.calling import ON_HOST, View, call, split_target
from farhand.client.cli.command import Arguments, Command, Option, UsageError
from farhand.client.cli.contents import Bytes
from farhand.client.cli.shell import ENV, command_params

TYPE_CHECKING = False
if TYPE_CHECKING:
    from farhand.client.connection import Fields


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
    def result(self, result: Fields) -> None:
        if result["dropped"]:
            self.warn(f"{result['dropped']:,} bytes of older output are no longer kept")


class _Ended(View):
    def result(self, result: Fields) -> None:
        if result["state"] == "lost":
            self.warn(f"the job {result['job']} vanished without an exit status")

    def status(self, result: Fields) -> int:
        return 255 if result["exit_code"] is None else int(result["exit_code"]) % 256


_ON_JOB: dict[str, tuple[str, type[View]]] = {
    "logs": ("job_logs", _Log),
    "wait": ("job_wait", _Ended),
    "kill": ("job_kill", View),
    "rm": ("job_remove", View),
}


def _run(arguments: Arguments) -> int:
    action = arguments.words[0] if arguments.words else ""
    if action == "start":
        params = command_params(arguments, arguments.words[1:]) | {"job": arguments.text("name")}
        return call(arguments, "job_start", None, params, _Started)
    if action == "ls":
        host = arguments.positional("ls", "HOST", defaults=[""])[1]
        return call(arguments, "job_list", host.removesuffix(":") or None, {}, _Table)
    if action not in _ON_JOB:
        raise UsageError("say what to do: start, ls, logs, wait, kill or rm")
    host_of_job, job = split_target(arguments.positional(action, "JOB")[1])
    params = {"job": job}
    if action == "logs":
        params |= {
            "stream": True,
            "follow": arguments.flag("follow"),
            "offset": arguments.integer("offset"),
        }
    method, view = _ON_JOB[action]
    return call(arguments, method, host_of_job, params, view)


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
