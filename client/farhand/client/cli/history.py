"""What diff and undo share."""

import re

from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments, split_target
from farhand.client.cli.command import Kind, Operand, Option
from farhand.client.cli.listings import ignored_names
from farhand.client.cli.printers import Printer
from farhand.client.cli.times import SINCE, since
from farhand.client.cli.writes import painted_diff
from farhand.client.connection import Fields

TARGET = Operand("PATH", Kind.PATH, optional=True)
SELECTORS = (
    Option("--change ID", "only this change, as `farhand log` names it; or give ID as PATH"),
    Option("--client CLIENT", "only by this kind or name of client, such as mcp or pi"),
    SINCE,
    Option("--to CHECKPOINT", "all that differs from this checkpoint, whatever changed it"),
)
_MAX_NAMED = 20


def selection(arguments: Arguments, target: str | None) -> tuple[str | None, Fields]:
    """The host that is named, and the parameters that choose changes."""
    host, path = (None, None) if target is None else split_target(target)
    change, to = arguments.text("change"), arguments.text("to")
    if (change or to) is None and re.fullmatch("[0-9a-f]{8}", path or ""):
        change, path = path, None
    elif (change or to) and str(target).endswith(":"):
        path = None
    params: Fields = {"path": path, "change": change, "client": arguments.text("client")}
    return host, params | {"since": since(arguments), "to": to}


class HistoryPrinter(Printer):
    """The diff goes to stdout, so that it can be applied. All else goes to stderr."""

    def result(self, result: Fields) -> None:
        self.out(painted_diff(result["diff"]))
        if result["diff_truncated"]:
            self.warn("the diff is cut short")
        self.warn_of_gaps(result)

    def warn_of_gaps(self, result: Fields) -> None:
        if result["ignored"]:
            self.warn(f"left out as ignored: {ignored_names(result)}")
        for row in result["uncovered"][:_MAX_NAMED]:
            self.warn(f"not covered: {output.name(row['path'])}: {row['reason']}")
        if (more := result["uncovered_count"] - _MAX_NAMED) > 0:
            self.warn(f"{more:,} more are not covered; --json lists them")
        if result["hidden"]:
            self.warn("the policy left something out")
        if "expired_until" in result:
            self.warn(
                f"changes before {output.timestamp(result['expired_until'])} may have expired"
            )

    def status(self, result: Fields) -> int:
        return 1 if has_gaps(result) or result["diff_truncated"] else 0


def has_gaps(result: Fields) -> bool:
    return bool(result["uncovered_count"] or result["hidden"])


def named_changes(result: Fields) -> str:
    if len(changes := result["changes"]) != 1:
        return f"{len(changes):,}{' or more' * (len(changes) >= 1000)} changes"
    (only,) = changes
    by, when = only["name"] or only["client"], output.timestamp(only["time"])
    return output.name(f"change {only['change']} ({only['method']} by {by}, {when})")
