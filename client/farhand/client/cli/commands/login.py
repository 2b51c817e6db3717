from farhand.client.cli.arguments import Arguments, chosen_host
from farhand.client.cli.calls import call
from farhand.client.cli.command import Command, Option, Usage, UsageError
from farhand.client.cli.common import CONNECT_TIMEOUT, HOST, JSON, OPTIONAL_HOST, TIMEOUT
from farhand.client.cli.printers import Printer
from farhand.client.connection import Fields


class _LoggedIn(Printer):
    def result(self, result: Fields) -> None:
        self.out(f"logged in to {result['host']} ({result['transport']})\n")


def _run(arguments: Arguments, host: str = "") -> int:
    as_another_user = "+sudo." in (chosen_host(arguments, host or None) or "")
    if arguments.flag("share") and not (arguments.flag("sudo") or as_another_user):
        raise UsageError(
            "--share goes with --sudo or +sudo.USER; an ordinary login is always shared"
        )
    return call(arguments, "login", host or None, {"share": arguments.flag("share")}, _LoggedIn)


COMMAND = Command(
    Usage(_run, OPTIONAL_HOST),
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
