from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments, split_target
from farhand.client.cli.command import Command, Operand, Option, Usage, UsageError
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


def _names_a_host(word: str) -> bool:
    """A colon that is escaped, or that starts a class such as `[:digit:]`, is part of a glob."""
    host = split_target(word)[0] if word else None
    return host is not None and not host.endswith(("\\", "[", "[!", "[^"))


def _run(arguments: Arguments, pattern: str, target: str = ".") -> int:
    if _names_a_host(pattern) and not _names_a_host(target):
        usage = f"the glob comes first, as in: farhand find '*' {output.name(pattern)}"
        raise UsageError(f"{usage}; write \\: for a colon in a name")
    return call_listing(
        arguments, "find", target, _Paths, pattern=pattern, all=arguments.flag("all")
    )


COMMAND = Command(
    Usage(_run, Operand("GLOB"), DIRECTORY),
    summary="Find files by name",
    details="A glob without a slash matches names at any depth, in any case unless it has a "
    "capital. Ignore files are obeyed.",
    options=(Option("-a --all", "also find what is ignored"), LIMIT, NULL, *ON_HOST),
    examples=("farhand find '*.conf' web1:/etc", "farhand find 'src/**/*.{js,ts}' web1:app"),
)
