from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments
from farhand.client.cli.command import Command, Kind, Operand, Option, Usage, UsageError
from farhand.client.cli.common import CWD, ON_HOST
from farhand.client.cli.listings import LIMIT, NULL, ListingPrinter, call_listing
from farhand.client.connection import Fields
from farhand.protocol.rows import grep_rows, searched_one_file


class _Matches(ListingPrinter):
    _last: tuple[str, int] | None = None

    def data(self, part: Fields) -> None:
        lines, separate = [], self.arguments.flag("context")
        for file in part.get("files", ()):
            if self.arguments.flag("null"):
                name, end = self._typed(file["path"], part), "\0"
            else:
                name, end = self._label(file["path"], part), "\n"
            if "count" not in file:
                lines.append(name + end)
            else:  # as from grep, the count for a named file is a bare number
                lines.append(f"{name}:" * (not part.get("single_file")) + f"{file['count']}\n")
        for path, number, mark, text in grep_rows(part.get("matches", ())):
            if separate and self._last not in (None, (path, number - 1)):
                lines.append(output.paint("--", output.CYAN) + "\n")
            self._last = path, number
            label = self._label(path, part)
            text = output.paint(output.content(text), output.BOLD * (separate and mark == ":"))
            lines.append(f"{label}{mark}{output.paint(str(number), output.GREEN)}{mark}{text}\n")
        self.out("".join(lines))

    def _typed(self, path: str, part: Fields) -> str:
        return self.path if part.get("single_file") else self.prefix + path

    def _label(self, path: str, part: Fields) -> str:
        return output.paint(output.name(self._typed(path, part)), output.MAGENTA)

    def result(self, result: Fields) -> None:
        is_file = searched_one_file(result)
        if (
            is_file
            and self.arguments.flag("count")
            and not (result["count"] or result["skipped_count"])
        ):
            self.out("0\n")
        super().result(result)

    def status(self, result: Fields) -> int:
        return 0 if result["count"] else 2 if result["skipped_count"] else 1


def _run(arguments: Arguments, pattern: str, target: str = ".") -> int:
    files, counts = arguments.flag("files-with-matches"), arguments.flag("count")
    if files and counts:
        raise UsageError("give -l or -c, not both")
    if arguments.flag("null") and not files:
        raise UsageError("-0 needs -l")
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
        ignored=arguments.flag("no-ignore"),
        context=arguments.integer("context"),
        output="files" if files else "counts" if counts else None,
        multiline=arguments.flag("multiline"),
    )


COMMAND = Command(
    Usage(_run, Operand("PATTERN"), Operand("PATH", Kind.PATH, optional=True)),
    summary="Search files for a regular expression",
    details="Ignore files are obeyed. It exits with 0 for a match, 1 for none, 2 for an error.",
    options=(
        Option("-i --ignore-case", "ignore case"),
        Option("-F --fixed-strings", "take the pattern literally"),
        Option("-C --context N", "show N lines around each match"),
        Option("-l --files-with-matches", "print only the names of the files that match"),
        Option("-c --count", "print how many lines match in each such file"),
        Option("-U --multiline", "let a match span lines"),
        Option("-g --glob GLOB", "search only files that match, or with ! those that do not"),
        Option("--no-ignore", "also search ignored files"),
        Option("-a --all", "also search ignored files, and binary files as text"),
        Option("-n --line-number", "changes nothing: line numbers are always shown"),
        Option("-r --recursive", "changes nothing: a directory is always searched whole"),
        LIMIT,
        NULL,
        *(Option("--cwd DIR", CWD.help, CWD.kind) if o is CWD else o for o in ON_HOST),
    ),
    examples=(
        "farhand grep -C 2 worker_processes web1:/etc/nginx",
        "farhand grep -i -g '*.py' 'todo|fixme' web1:app",
    ),
    failure_status=2,
)
