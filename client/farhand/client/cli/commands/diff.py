from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments
from farhand.client.cli.calls import call
from farhand.client.cli.command import Command, Usage
from farhand.client.cli.common import ON_HOST
from farhand.client.cli.history import SELECTORS, TARGET, HistoryPrinter, has_gaps, selection
from farhand.client.connection import Fields


class _Diff(HistoryPrinter):
    def result(self, result: Fields) -> None:
        super().result(result)
        if not (result["count"] or has_gaps(result)):
            where = output.name(result["path"])
            self.warn(f"no net change to {where} is in the history, or none that you selected")


def _run(arguments: Arguments, target: str | None = None) -> int:
    return call(arguments, "diff", *selection(arguments, target), _Diff)


COMMAND = Command(
    Usage(_run, TARGET),
    summary="Show what farhand has changed in a file or beneath a directory",
    details="With no other selector, a file means its last change, and a directory all that the "
    "history has. Changes made with --sudo are in root's history, so give it here too. The exit "
    "status is 1 if something could not be shown.",
    options=(*SELECTORS, *ON_HOST),
    examples=(
        "farhand diff web1:app/config.py",
        "farhand diff web1:app --client mcp --since 2h",
    ),
)
