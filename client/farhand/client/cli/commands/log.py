import re
from datetime import datetime, timedelta

from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments
from farhand.client.cli.calls import open_connection
from farhand.client.cli.command import Command, Kind, Option, Usage, UsageError
from farhand.client.cli.common import JSON
from farhand.client.connection import Fields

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
    row = f"{output.timestamp(record['time'])} {output.name(text + f'  [{rules}]' * bool(rules))}"
    return output.paint(row, output.RED * (record["outcome"] != "ok"))


def _run(arguments: Arguments) -> int:
    since = arguments.text("since")
    params: Fields = {name: arguments.text(name) for name in ("host", "client", "outcome")}
    params |= {"method": arguments.text("tool"), "since": None if since is None else _since(since)}
    params |= {"limit": arguments.integer("limit"), "follow": arguments.flag("follow")}

    def show(part: Fields) -> None:
        for record in part["records"]:
            if arguments.flag("json"):
                output.json_line(record)
            else:
                output.line(_record_line(record))

    open_connection(arguments).call("log", params, show)
    return 0


COMMAND = Command(
    Usage(_run),
    summary="Show the record of mutations, commands and refusals",
    details="Filters take wildcards, and lists with commas.",
    options=(
        Option("-H --host HOST", "only on this host", Kind.HOST),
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
