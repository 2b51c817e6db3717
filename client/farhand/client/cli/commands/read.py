from farhand.client.cli.arguments import Arguments
from farhand.client.cli.calls import call_on_path
from farhand.client.cli.command import Command, Option, Usage
from farhand.client.cli.common import ON_HOST, PATH
from farhand.client.cli.printers import BytesPrinter


def _run(arguments: Arguments, target: str) -> int:
    offset, limit = arguments.integer("offset"), arguments.integer("limit")
    return call_on_path(
        arguments, "read", target, BytesPrinter, offset=offset, limit=limit, stream=True
    )


COMMAND = Command(
    Usage(_run, PATH),
    summary="Print a file",
    details="The bytes are exact, at any size.",
    options=(
        Option("--offset N", "start at line N"),
        Option("--limit N", "print at most N lines"),
        *ON_HOST,
    ),
    examples=("farhand read web1:/etc/hosts", "farhand read web1:app.log --offset 5000 --limit 20"),
)
