from farhand.client.cli import output
from farhand.client.cli.calls import call_daemon
from farhand.client.cli.command import Command, Usage
from farhand.client.cli.common import JSON
from farhand.client.connection import Fields


def _status_text(status: Fields) -> str:
    defaults = status["defaults"]
    text = (
        f"daemon           farhand {status['version']}, pid {status['pid']}, {status['socket']}\n"
        f"default host     {defaults['host']}\n"
        f"directory        {output.name(defaults['cwd'] or 'the login directory')}\n"
        f"connect timeout  {defaults['connect_timeout']:g} s\n"
    )
    if status["fences"]:
        text += f"fences           {status['fences']}; see `farhand fences`\n"
    connections = [
        (
            *(link[key] for key in ("host", "endpoint", "transport")),
            link["latency_ms"] and f"{link['latency_ms']:.1f} ms",
            *(link[key] or None for key in ("worker", "reason")),
        )
        for link in status["connections"]
    ]
    heading = ("HOST", "ENDPOINT", "TRANSPORT", "LATENCY", "WORKER", "WHY THAT TRANSPORT")
    text += "\n" + (output.table(heading, connections) if connections else "No connections.\n")
    if waiting := status.get("waiting"):
        text += "\n" + output.table(("HOST", "STATE"), [(w["host"], w["reason"]) for w in waiting])
    if forwards := status.get("forwards"):  # an older daemon has none
        rows = [
            (
                f"{f['host']}:{f['port']}",
                f["address"],
                f["connections"],
                f["failures"],
                f["problem"],
            )
            for f in forwards
        ]
        text += "\n" + output.table(("FORWARD", "ADDRESS", "OPEN", "FAILED", "PROBLEM"), rows)
    running = [
        (c["client"], c["host"], c["method"], f"{c['seconds']:.0f} s", c["target"])
        for c in status["running"]
    ]
    columns = ("CLIENT", "HOST", "CALL", "RUNNING", "TARGET")
    return text + "\n" + (output.table(columns, running) if running else "Nothing is running.\n")


COMMAND = Command(
    Usage(lambda arguments: call_daemon(arguments, "status", _status_text)),
    summary="Show the defaults, the connections, the forwards and what is running",
    options=(JSON,),
    examples=("farhand status",),
)
