from farhand.client.cli.arguments import Arguments
from farhand.client.cli.calls import call_on_path
from farhand.client.cli.command import Command, Option, Usage
from farhand.client.cli.common import ON_HOST, PATH
from farhand.client.cli.printers import BytesPrinter
from farhand.client.connection import Fields


class _Content(BytesPrinter):
    def result(self, result: Fields) -> None:
        if result.get("undecodable"):
            self.warn(f"some bytes are not valid {result['encoding']}, and show as U+FFFD")

    def status(self, result: Fields) -> int:
        return 1 if result.get("undecodable") else 0


def _run(arguments: Arguments, target: str) -> int:
    lines = {"offset": arguments.integer("offset"), "limit": arguments.integer("limit")}
    encoding = arguments.text("encoding")
    return call_on_path(
        arguments, "read", target, _Content, **lines, encoding=encoding, stream=True
    )


COMMAND = Command(
    Usage(_run, PATH),
    summary="Print a file",
    details="The bytes are exact, at any size, unless --encoding has them converted.",
    options=(
        Option("--offset N", "start at line N; -N starts N lines from the end"),
        Option("--limit N", "print at most N lines"),
        Option("--encoding CODEC", "convert to UTF-8 from this encoding, such as latin-1"),
        *ON_HOST,
    ),
    examples=("farhand read web1:/etc/hosts", "farhand read web1:app.log --offset 5000 --limit 20"),
)
