from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments
from farhand.client.cli.calls import call
from farhand.client.cli.changes import file_row
from farhand.client.cli.command import Command, Option, Usage
from farhand.client.cli.common import ON_HOST
from farhand.client.cli.history import (
    SELECTORS,
    TARGET,
    HistoryPrinter,
    has_gaps,
    named_changes,
    selection,
)
from farhand.client.connection import Fields


class _Undone(HistoryPrinter):
    def __init__(self, dry_run: bool) -> None:
        super().__init__()
        self._dry_run = dry_run

    def result(self, result: Fields) -> None:
        if not self._dry_run:
            self.out("".join(file_row(file, result["base"]) for file in result["files"]))
            if more := result["count"] - len(result["files"]):
                self.out(f"and {more:,} more\n")
        super().result(result)
        self.err(f"{self._summary(result)}\n")

    def _summary(self, result: Fields) -> str:
        if "forgotten" in result:
            verb = "would forget" if self._dry_run else "forgot"
            count = result["forgotten"]
            return f"{verb} {count:,} {'entry' if count == 1 else 'entries'} of the history"
        if not result["count"]:
            return "nothing was changed" + ": all is as it was" * (not has_gaps(result))
        what = named_changes(result) if result["changes"] else "what differed"
        what = "part of " * has_gaps(result) + what
        if self._dry_run:
            return f"would undo {what}"
        own = f"; this is change {output.name(result['change'])}" if "change" in result else ""
        return f"undid {what}{own}"


def _run(arguments: Arguments, target: str | None = None) -> int:
    host, params = selection(arguments, target)
    dry_run = arguments.flag("dry-run")
    params |= {"dry_run": dry_run, **{name: arguments.flag(name) for name in ("force", "forget")}}
    return call(arguments, "undo", host, params, lambda: _Undone(dry_run))


COMMAND = Command(
    Usage(_run, TARGET),
    summary="Take back changes that farhand has made",
    details="With no other selector, it takes back the last change to PATH or beneath it, which "
    "may be an undo. If a file has been changed since, or the undo could not itself be undone, "
    "the file is named and nothing is changed. "
    "Changes made with --sudo are in root's history, so give it here too. The exit status is 1 if "
    "something could not be taken back.",
    options=(
        *SELECTORS,
        Option("-n --dry-run", "print the diff, and change nothing"),
        Option("--force", "replace later changes too, and files that the history cannot keep"),
        Option("--forget", "change no file, but erase from the history all that is selected"),
        *ON_HOST,
    ),
    examples=(
        "farhand undo web1:app/config.py",
        "farhand undo --dry-run web1:app --client mcp --since 30m",
        "farhand undo 3fa9c2d1",
    ),
)
