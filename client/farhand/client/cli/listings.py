"""What find, grep and ls share."""

from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments, split_target
from farhand.client.cli.calls import call
from farhand.client.cli.command import Option
from farhand.client.cli.printers import Printer
from farhand.client.connection import Fields
from farhand.protocol.rows import searched_one_file

LIMIT = Option("--limit N", "print at most N results")
NULL = Option("-0 --null", "end each name with NUL, and print it exactly")
_LEFT_OUT = {
    "ignored": ("ignored path", "add --all to search there"),
    "binary": ("binary file", "add --all to search it as text"),
    "link": ("link", "give it as the path to follow it"),
}


class ListingPrinter(Printer):
    def __init__(self, arguments: Arguments, path: str) -> None:
        super().__init__()
        self.arguments = arguments
        self.path = path
        # As grep and find do, print paths that can be used where the command was typed.
        self.prefix = "" if path == "." else path.rstrip("/") + "/"

    def result(self, result: Fields) -> None:
        is_file = searched_one_file(result)

        def shown(path: str) -> str:
            return output.name(self.path if is_file else self.prefix + path)

        for skipped in result.get("skipped", ()):
            self.warn(f"{shown(skipped['path'])}: {skipped['reason']}")
        if more := result.get("skipped_count", 0) - len(result.get("skipped", ())):
            self.warn(f"{more:,} more could not be searched")
        for row in result.get("left_out", ()):
            noun, cure = _LEFT_OUT[row["reason"]]
            example = shown(row["example"])
            if row["count"] == 1:
                self.warn(f"left out the {noun} {example}; {cure}")
            else:
                self.warn(f"left out {row['count']:,} {noun}s, such as {example}; {cure}")
        if result["hidden"]:
            self.warn("the policy left something out")
        if result["truncated"]:
            self.warn(f"stopped at the limit of {result['count']:,}; there is more")


def call_listing(
    arguments: Arguments, method: str, target: str, printer: type[ListingPrinter], **params: object
) -> int:
    host, path = split_target(target)
    params |= {"path": path, "limit": arguments.integer("limit"), "stream": True}
    return call(arguments, method, host, params, lambda: printer(arguments, path))


def ignored_names(result: Fields) -> str:
    names = ", ".join(map(output.name, result["ignored_examples"]))
    more = result["ignored"] - len(result["ignored_examples"])
    return names + f" and {more:,} more" * bool(more)
