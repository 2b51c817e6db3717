from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments
from farhand.client.cli.command import Command, Kind, Operand, Option, Usage
from farhand.client.cli.common import CWD, ON_HOST
from farhand.client.cli.listings import LIMIT, ListingPrinter, call_listing
from farhand.client.connection import Fields
from farhand.protocol.rows import grep_rows


class _Matches(ListingPrinter):
    _last: tuple[str, int] | None = None

    def data(self, part: Fields) -> None:
        lines, separate = [], self.arguments.flag("context")
        for path, number, mark, text in grep_rows(part["matches"]):
            if separate and self._last not in (None, (path, number - 1)):
                lines.append(output.paint("--", output.CYAN) + "\n")
            self._last = path, number
            shown = self.path if part.get("single_file") else self.prefix + path
            label = output.paint(output.name(shown), output.MAGENTA)
            text = output.paint(output.content(text), output.BOLD * (separate and mark == ":"))
            lines.append(f"{label}{mark}{output.paint(str(number), output.GREEN)}{mark}{text}\n")
        self.out("".join(lines))

    def status(self, result: Fields) -> int:
        return 0 if result["count"] else 2 if result["skipped_count"] else 1


def _run(arguments: Arguments, pattern: str, target: str = ".") -> int:
    return call_listing(
        arguments,
        "grep",
        target,
        _Matches,
        pattern=pattern,
        glob=arguments.text("glob"),
        ignore_case=arguments.flag("ignore-case"),
        literal=arguments.flag("fixed-strings"),
        all=arguments.flag("all"),
        context=arguments.integer("context"),
    )


COMMAND = Command(
    Usage(_run, Operand("PATTERN"), Operand("PATH", Kind.PATH, optional=True)),
    summary="Search files for a regular expression",
    details="Ignore files are obeyed. It exits with 0 for a match, 1 for none, 2 for an error.",
    options=(
        Option("-i --ignore-case", "ignore case"),
        Option("-F --fixed-strings", "take the pattern literally"),
        Option("-C --context N", "show N lines around each match"),
        Option("-g --glob GLOB", "search only files that match, or with ! those that do not"),
        Option("-a --all", "also search ignored files, and binary files as text"),
        Option("-n --line-number", "changes nothing: line numbers are always shown"),
        Option("-r --recursive", "changes nothing: a directory is always searched whole"),
        LIMIT,
        *(Option("--cwd DIR", CWD.help, CWD.kind) if o is CWD else o for o in ON_HOST),
    ),
    examples=(
        "farhand grep -C 2 worker_processes web1:/etc/nginx",
        "farhand grep -i -g '*.py' 'todo|fixme' web1:app",
    ),
    failure_status=2,
)
