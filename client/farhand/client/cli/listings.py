"""farhand find, grep and ls."""

from __future__ import annotations

import stat

from farhand.client.cli import output
from farhand.client.cli.calling import CWD, ON_HOST, View, call, split_target
from farhand.client.cli.command import Arguments, Command, Option
from farhand.protocol.rows import grep_rows, listed_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from farhand.client.connection import Fields

_LIMIT = Option("--limit N", "print at most N results")
_NULL = Option("-0 --null", "end each name with NUL, and print it exactly")
_TYPE_LETTERS = {"file": "-", "directory": "d", "symlink": "l", "other": "?"}
_TYPE_COLOURS = {"directory": output.BLUE, "symlink": output.CYAN}


class _Listing(View):
    def __init__(self, arguments: Arguments, path: str) -> None:
        super().__init__()
        self.arguments = arguments
        self.path = path
        # As grep and find do, print paths that can be used where the command was typed.
        self.prefix = "" if path == "." else path.rstrip("/") + "/"

    def result(self, result: Fields) -> None:
        for skipped in result.get("skipped", ()):
            self.warn(f"{output.name(self.prefix + skipped['path'])}: {skipped['reason']}")
        if more := result.get("skipped_count", 0) - len(result.get("skipped", ())):
            self.warn(f"{more:,} more could not be searched")
        if result["hidden"]:
            self.warn("the policy left something out")
        if result["truncated"]:
            self.warn(f"stopped at the limit of {result['count']:,}; there is more")


class _Paths(_Listing):
    def data(self, part: Fields) -> None:
        paths = [self.prefix + path for path in part["paths"]]
        if self.arguments.flag("null"):
            return self.out("".join(f"{path}\0" for path in paths))
        shown = (output.paint(output.name(p), output.BLUE * p.endswith("/")) for p in paths)
        self.out("".join(f"{path}\n" for path in shown))

    def status(self, result: Fields) -> int:
        return 1 if result["skipped_count"] else 0


class _Matches(_Listing):
    _last = ("", 0)

    def data(self, part: Fields) -> None:
        lines, separate = [], self.arguments.flag("context")
        last_path, last_number = self._last
        label = None
        for path, number, mark, text in grep_rows(part["matches"]):
            if separate and last_path and (path, number) != (last_path, last_number + 1):
                lines.append(output.paint("--", output.CYAN) + "\n")
            if label is None or path != last_path:
                shown = self.path if part.get("single_file") else self.prefix + path
                label = output.paint(output.name(shown), output.MAGENTA)
            if output.ON_TERMINAL:
                text = output.paint(output.tamed(text), output.BOLD * (separate and mark == ":"))
                lines.append(
                    f"{label}{mark}{output.paint(str(number), output.GREEN)}{mark}{text}\n"
                )
            else:
                lines.append(f"{label}{mark}{number}{mark}{text}\n")
            last_path, last_number = path, number
        self._last = last_path, last_number
        self.out("".join(lines))

    def status(self, result: Fields) -> int:
        return 0 if result["count"] else 2 if result["skipped_count"] else 1


class _Entries(_Listing):
    def data(self, part: Fields) -> None:
        if self.arguments.flag("null"):
            return self.out("".join(f"{entry['name']}\0" for entry in part["entries"]))
        describe = _long if self.arguments.flag("long") else _short
        self.out("".join(f"{describe(entry)}\n" for entry in part["entries"]))


def _short(entry: Fields) -> str:
    return output.paint(output.name(listed_name(entry)), _TYPE_COLOURS.get(entry["type"], ""))


def _long(entry: Fields) -> str:
    mode = _TYPE_LETTERS[entry["type"]] + stat.filemode(entry["mode"] & 0o7777)[1:]
    target = f" -> {output.name(entry['target'])}" if "target" in entry else ""
    when = output.moment(entry["mtime"], "%Y-%m-%d %H:%M")
    return f"{mode} {entry['size']:>11} {when} {_short(entry)}{target}"


def _list(
    arguments: Arguments, method: str, target: str, view: type[_Listing], **params: object
) -> int:
    host, path = split_target(target)
    params |= {"path": path, "limit": arguments.integer("limit"), "stream": True}
    return call(arguments, method, host, params, lambda: view(arguments, path))


def _find(arguments: Arguments) -> int:
    pattern, target = arguments.positional("GLOB", "DIR", defaults=["."])
    return _list(arguments, "find", target, _Paths, pattern=pattern)


def _grep(arguments: Arguments) -> int:
    pattern, target = arguments.positional("PATTERN", "PATH", defaults=["."])
    return _list(
        arguments,
        "grep",
        target,
        _Matches,
        pattern=pattern,
        glob=arguments.text("glob"),
        ignore_case=arguments.flag("ignore-case"),
        literal=arguments.flag("fixed-strings"),
        context=arguments.integer("context"),
    )


def _ls(arguments: Arguments) -> int:
    return _list(arguments, "ls", arguments.positional("DIR", defaults=["."])[0], _Entries)


FIND = Command(
    _find,
    usage="[OPTIONS] GLOB [[HOST:]DIR]",
    summary="Find files by name",
    details="A glob without a slash matches names at any depth, in any case unless it has a "
    "capital. Ignore files are obeyed.",
    options=(_LIMIT, _NULL, *ON_HOST),
    examples=("farhand find '*.conf' web1:/etc", "farhand find 'src/**/*.{js,ts}' web1:app"),
)
GREP = Command(
    _grep,
    usage="[OPTIONS] PATTERN [[HOST:]PATH]",
    summary="Search files for a regular expression",
    details="Ignore files are obeyed. It exits with 0 for a match, 1 for none, 2 for an error.",
    options=(
        Option("-i --ignore-case", "ignore case"),
        Option("-F --fixed-strings", "take the pattern literally"),
        Option("-C --context N", "show N lines around each match"),
        Option("-g --glob GLOB", "search only files that match, or with ! those that do not"),
        Option("-n --line-number", "changes nothing: line numbers are always shown"),
        Option("-r --recursive", "changes nothing: a directory is always searched whole"),
        _LIMIT,
        *(Option("--cwd DIR", CWD.help) if option is CWD else option for option in ON_HOST),
    ),
    examples=(
        "farhand grep -C 2 worker_processes web1:/etc/nginx",
        "farhand grep -i -g '*.py' 'todo|fixme' web1:app",
    ),
    failure_status=2,
)
LS = Command(
    _ls,
    usage="[OPTIONS] [[HOST:]DIR]",
    summary="List a directory",
    options=(
        Option("-l --long", "show mode, size and time"),
        Option("-a --all", "changes nothing: dotfiles are always shown"),
        _LIMIT,
        _NULL,
        *ON_HOST,
    ),
    examples=("farhand ls -l web1:/var/log",),
)
