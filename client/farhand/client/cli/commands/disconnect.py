from farhand.client.cli.arguments import Arguments
from farhand.client.cli.calls import call
from farhand.client.cli.command import Command, Usage
from farhand.client.cli.common import HOST, JSON, OPTIONAL_HOST
from farhand.client.cli.printers import Printer
from farhand.client.connection import Fields


class _Disconnected(Printer):
    def result(self, result: Fields) -> None:
        state = "is disconnected" if result["closed"] else "was not connected"
        self.out(f"{result['host']} {state}\n")


def _run(arguments: Arguments, host: str = "") -> int:
    return call(arguments, "disconnect", host or None, {}, _Disconnected)


COMMAND = Command(
    Usage(_run, OPTIONAL_HOST),
    summary="Close a host's connection",
    details="Its running commands are killed; jobs go on. The next call logs in afresh.",
    options=(HOST, JSON),
    examples=("farhand disconnect web1",),
)
