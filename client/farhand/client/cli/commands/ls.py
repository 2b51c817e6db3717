import stat

from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments
from farhand.client.cli.command import Command, Option, Usage
from farhand.client.cli.common import DIRECTORY, ON_HOST
from farhand.client.cli.listings import LIMIT, NULL, ListingPrinter, call_listing
from farhand.client.connection import Fields
from farhand.protocol.rows import listed_name

_TYPE_LETTERS = {"file": "-", "directory": "d", "symlink": "l", "other": "?"}
_TYPE_COLOURS = {"directory": output.BLUE, "symlink": output.CYAN}


class _Entries(ListingPrinter):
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
    when = output.timestamp(entry["mtime"], "%Y-%m-%d %H:%M")
    return f"{mode} {entry['size']:>11} {when} {_short(entry)}{target}"


def _run(arguments: Arguments, target: str = ".") -> int:
    return call_listing(arguments, "ls", target, _Entries)


COMMAND = Command(
    Usage(_run, DIRECTORY),
    summary="List a directory",
    options=(
        Option("-l --long", "show mode, size and time"),
        Option("-a --all", "changes nothing: dotfiles are always shown"),
        LIMIT,
        NULL,
        *ON_HOST,
    ),
    examples=("farhand ls -l web1:/var/log",),
)
