from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments
from farhand.client.cli.command import Command, Operand, Usage
from farhand.client.cli.common import DIRECTORY, ON_HOST
from farhand.client.cli.listings import LIMIT, NULL, ListingPrinter, call_listing
from farhand.client.connection import Fields


class _Paths(ListingPrinter):
    def data(self, part: Fields) -> None:
        paths = [self.prefix + path for path in part["paths"]]
        if self.arguments.flag("null"):
            return self.out("".join(f"{path}\0" for path in paths))
        shown = (output.paint(output.name(p), output.BLUE * p.endswith("/")) for p in paths)
        self.out("".join(f"{path}\n" for path in shown))

    def status(self, result: Fields) -> int:
        return 1 if result["skipped_count"] else 0


def _run(arguments: Arguments, pattern: str, target: str = ".") -> int:
    return call_listing(arguments, "find", target, _Paths, pattern=pattern)


COMMAND = Command(
    Usage(_run, Operand("GLOB"), DIRECTORY),
    summary="Find files by name",
    details="A glob without a slash matches names at any depth, in any case unless it has a "
    "capital. Ignore files are obeyed.",
    options=(LIMIT, NULL, *ON_HOST),
    examples=("farhand find '*.conf' web1:/etc", "farhand find 'src/**/*.{js,ts}' web1:app"),
)
