"""farhand log, policy and seal."""

import os
import re
from datetime import datetime, timedelta
from typing import Any

from farhand.client.cli import output
from farhand.client.cli.calling import ON_HOST, View, call, open_connection, split_target
from farhand.client.cli.command import JSON, Arguments, Command, Option, UsageError

Fields = dict[str, Any]
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _since(text: str) -> float:
    now = datetime.now()
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    days = {"today": midnight, "yesterday": midnight - timedelta(days=1)}
    try:
        if ago := re.fullmatch(r"(\d+)([smhdw])", text):
            return now.timestamp() - timedelta(**{_UNITS[ago[2]]: int(ago[1])}).total_seconds()
        return (days.get(text) or datetime.fromisoformat(text)).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f"--since needs today, yesterday, 2h, 3d or a date, not {text!r}"
        ) from None


def _record_line(record: Fields) -> str:
    outcome = f"exit {record['exit_code']}" if "exit_code" in record else record["outcome"]
    host = record.get("host", "-") + (f" -> {record['to_host']}" if "to_host" in record else "")
    method = record["method"] + " (sudo)" * record.get("sudo", False)
    rules = record.get("rule") or "; ".join(
        f"would block: {r}" for r in record.get("would_block", ())
    )
    text = f"{record['client']:7} {host:12} {method:7} {outcome:8} {record.get('target', '')}"
    row = f"{output.moment(record['time'])} {output.name(text + f'  [{rules}]' * bool(rules))}"
    return output.paint(row, output.RED * (record["outcome"] != "ok"))


def _log(arguments: Arguments) -> int:
    arguments.positional()
    since = arguments.text("since")
    params: Fields = {name: arguments.text(name) for name in ("host", "client", "outcome")}
    params |= {"method": arguments.text("tool"), "since": _since(since) if since else None}
    params |= {"limit": arguments.integer("limit"), "follow": arguments.flag("follow")}

    def show(part: Fields) -> None:
        for record in part["records"]:
            if arguments.flag("json"):
                output.json_line(record)
            else:
                output.line(_record_line(record))

    open_connection(arguments).call("log", params, show)
    return 0


class _Verdict(View):
    def result(self, result: Fields) -> None:
        word = "allowed" if result["allowed"] else "denied"
        self.out(f"{word}: {output.tamed(result['reason'])}\n")

    def status(self, result: Fields) -> int:
        return 0 if result["allowed"] else 1


def _policy(arguments: Arguments) -> int:
    action, tool, target = arguments.positional("check", "TOOL", "PATH", defaults=["."])
    if action != "check":
        raise UsageError(f"unexpected argument {action!r}")
    host, path = split_target(target)
    params = {"tool": tool, "path": path, "client": arguments.text("client")}
    return call(arguments, "policy_check", host, params, _Verdict)


class _Sealed(View):
    def result(self, result: Fields) -> None:
        self.out(
            f"sealed {result['files']:,} files in {output.name(result['path'])} "
            f"with {result['key']}\n"
        )


class _SealState(View):
    def result(self, result: Fields) -> None:
        self.out(f"{result['state']}: {output.name(result.get('reason') or result['path'])}\n")

    def status(self, result: Fields) -> int:
        return 0 if result["state"] == "verified" else 1


def _seal(arguments: Arguments) -> int:
    host, path = split_target(*arguments.positional("DIR"))
    if arguments.flag("check"):
        return call(arguments, "seal_check", host, {"path": path}, _SealState)
    key = arguments.text("key")
    return call(
        arguments, "seal", host, {"path": path, "key": key and os.path.abspath(key)}, _Sealed
    )


LOG = Command(
    _log,
    usage="[OPTIONS]",
    summary="Show the record of mutations, commands and refusals",
    details="Filters take wildcards.",
    options=(
        Option("-H --host HOST", "only on this host"),
        Option("--client CLIENT", "only by this kind or name of client, such as mcp or pi"),
        Option("--tool TOOL", "only this tool"),
        Option("--outcome OUTCOME", "only ok, would-block, or an error code such as denied"),
        Option("--since WHEN", "today, yesterday, 30m, 2h, 3d, or 2027-01-31T09:00"),
        Option("-n --limit N", "only the last N"),
        Option("-f --follow", "go on showing new ones"),
        JSON,
    ),
    examples=(
        "farhand log --client mcp -H 'prod*' --since today",
        "farhand log -f --outcome denied",
    ),
)
POLICY = Command(
    _policy,
    usage="check [OPTIONS] TOOL [[HOST:]PATH]",
    summary="Explain whether the policy allows a call",
    details="The exit status is 0 if it does, 1 if it does not, and 2 for an error.",
    options=(Option("--client CLIENT", "judge for this kind of client (default cli)"), *ON_HOST),
    examples=("farhand policy check --client mcp read prod1:/etc/shadow",),
    failure_status=2,
)
SEAL = Command(
    _seal,
    usage="[OPTIONS] [HOST:]DIR",
    summary="Sign a directory's files with an SSH key",
    details="Where the policy asks for a seal, only files that still match it can be read.",
    options=(
        Option("-k --key FILE", "the key on this machine; a .pub file if the agent holds it"),
        Option("--check", "say whether a file or directory passes, and sign nothing"),
        *ON_HOST,
    ),
    examples=("farhand seal -k ~/.ssh/id_ed25519 ~/.pi/agent/skills",),
)
