from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments
from farhand.client.cli.calls import open_connection
from farhand.client.cli.command import Command, Kind, Option, Usage
from farhand.client.cli.common import JSON
from farhand.client.cli.times import SINCE, since
from farhand.client.connection import Fields


def _record_line(record: Fields) -> str:
    outcome = f"exit {record['exit_code']}" if "exit_code" in record else record["outcome"]
    host = record.get("host", "-") + (f" -> {record['to_host']}" if "to_host" in record else "")
    method = record["method"] + " (sudo)" * record.get("sudo", False)
    rules = record.get("rule") or "; ".join(
        f"would block: {r}" for r in record.get("would_block", ())
    )
    who = f"{record.get('change', '-'):8} {record['client']:7} {host:12}"
    text = f"{who} {method:7} {outcome:8} {record.get('target', '')}"
    row = f"{output.timestamp(record['time'])} {output.name(text + f'  [{rules}]' * bool(rules))}"
    return output.paint(row, output.RED * (record["outcome"] != "ok"))


def _run(arguments: Arguments) -> int:
    params: Fields = {name: arguments.text(name) for name in ("host", "client", "outcome")}
    params |= {"method": arguments.text("tool"), "since": since(arguments)}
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
    details="The id after the time names a change for diff and undo. Filters take wildcards, and "
    "lists with commas.",
    options=(
        Option("-H --host HOST", "only on this host", Kind.HOST),
        Option("--client CLIENT", "only by this kind or name of client, such as mcp or pi"),
        Option("--tool TOOL", "only this tool"),
        Option("--outcome OUTCOME", "only ok, would-block, or an error code such as denied"),
        SINCE,
        Option("-n --limit N", "only the last N"),
        Option("-f --follow", "go on showing new ones"),
        JSON,
    ),
    examples=(
        "farhand log --client mcp -H 'prod*' --since today",
        "farhand log -f --outcome denied",
    ),
)
