"""farhand login, disconnect, status, hosts and fences."""

from __future__ import annotations

from farhand.client.cli import output
from farhand.client.cli.calling import CONNECT_TIMEOUT, HOST, TIMEOUT, View, call, show
from farhand.client.cli.command import JSON, Arguments, Command, Option, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from farhand.client.connection import Fields


def named_host(arguments: Arguments) -> str | None:
    return arguments.positional("HOST", defaults=[""])[0] or None


class _LoggedIn(View):
    def result(self, result: Fields) -> None:
        self.out(f"logged in to {result['host']} ({result['transport']})\n")


class _Disconnected(View):
    def result(self, result: Fields) -> None:
        self.out(
            f"{result['host']} {'is disconnected' if result['closed'] else 'was not connected'}\n"
        )


def _login(arguments: Arguments) -> int:
    if arguments.flag("share") and not arguments.flag("sudo"):
        raise UsageError("--share goes with --sudo; an ordinary login is always shared")
    return call(
        arguments, "login", named_host(arguments), {"share": arguments.flag("share")}, _LoggedIn
    )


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
    running = [
        (c["client"], c["host"], c["method"], f"{c['seconds']:.0f} s", c["target"])
        for c in status["running"]
    ]
    columns = ("CLIENT", "HOST", "CALL", "RUNNING", "TARGET")
    return text + "\n" + (output.table(columns, running) if running else "Nothing is running.\n")


def _status(arguments: Arguments) -> int:
    arguments.positional()
    show(arguments, "status", {}, _status_text)
    return 0


def _hosts(arguments: Arguments) -> int:
    arguments.positional()
    show(arguments, "hosts", {}, lambda result: "".join(f"{host}\n" for host in result["hosts"]))
    return 0


def _fences_text(result: Fields) -> str:
    rows = [
        (f["fence"], f["host"], f["method"], output.moment(f["since"]), f["paths"][0], f["reason"])
        for f in result["fences"]
    ]
    return (
        output.table(("FENCE", "HOST", "CALL", "SINCE", "PATH", "WHY"), rows)
        if rows
        else "No fences.\n"
    )


def _fences(arguments: Arguments) -> int:
    if not arguments.words:
        show(arguments, "fences", {}, _fences_text)
        return 0
    action, fence = arguments.positional("clear", "FENCE")
    if action != "clear":
        raise UsageError(f"unexpected argument {action!r}")
    show(arguments, "fence_clear", {"fence": fence}, lambda _: f"{fence} is cleared\n")
    return 0


LOGIN = Command(
    _login,
    usage="[OPTIONS] [HOST]",
    summary="Connect to a host, answering its prompts",
    details="The login serves all your clients, and one that needed a secret stays open when idle.",
    options=(
        Option("--sudo", "give sudo's password too"),
        Option("--share", "lend that privilege to all your clients until it expires (5 minutes)"),
        HOST,
        TIMEOUT,
        CONNECT_TIMEOUT,
        JSON,
    ),
    examples=("farhand login bastion", "farhand login web1 --sudo --share"),
)
DISCONNECT = Command(
    lambda arguments: call(arguments, "disconnect", named_host(arguments), {}, _Disconnected),
    usage="[OPTIONS] [HOST]",
    summary="Close a host's connection",
    details="Its running commands are killed; jobs go on. The next call logs in afresh.",
    options=(HOST, JSON),
    examples=("farhand disconnect web1",),
)
STATUS = Command(
    _status,
    usage="[--json]",
    summary="Show the defaults, the connections and what is running",
    options=(JSON,),
    examples=("farhand status",),
)
HOSTS = Command(
    _hosts,
    usage="[--json]",
    summary="List the hosts that the ssh config names",
    options=(JSON,),
    examples=("farhand hosts",),
)
FENCES = Command(
    _fences,
    usage="[--json]\nclear FENCE",
    summary="List or clear writes whose outcome is unknown",
    details="A fenced file takes no changes. A fence lifts by itself once its host can tell what "
    "happened; clear one by hand only after looking at the file.",
    options=(JSON,),
    examples=("farhand fences", "farhand fences clear 9f3c2a1b7d5e4f60"),
)
