"""farhand read, write and edit."""

from __future__ import annotations

import os

from farhand.client.cli import output
from farhand.client.cli.calling import ON_HOST, View, call, chosen_host, is_many, split_target
from farhand.client.cli.command import Arguments, Command, Option, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from farhand.client.connection import Fields

_INLINE_BYTES = 1 << 20
_COMMIT_OPTIONS = (
    Option("--if-version VERSION", "only if the file has this version, or is `absent`"),
    Option("--in-place", "keep the inode, as for a file that is mounted into a container"),
)
_DIFF_COLOURS = {"+": output.GREEN, "-": output.RED, "@": output.CYAN}


class Bytes(View):
    def data(self, part: Fields) -> None:
        self.out(part["data"])


def _read(arguments: Arguments) -> int:
    host, path = split_target(*arguments.positional("PATH"))
    params = {
        "path": path,
        "offset": arguments.integer("offset"),
        "limit": arguments.integer("limit"),
    }
    return call(arguments, "read", host, params | {"stream": True}, Bytes)


def _commit_params(arguments: Arguments, path: str) -> Fields:
    return {
        "path": path,
        "if_version": arguments.text("if-version"),
        "in_place": arguments.flag("in-place"),
    }


def content_from(fd: int, *, whole: bool = False) -> tuple[Fields, int | None]:
    """A write's parameters, and `fd` if more is to be streamed, which costs more round trips."""
    head = bytearray()
    while whole or len(head) < _INLINE_BYTES:
        if not (data := os.read(fd, _INLINE_BYTES)):
            return {"content": head}, None
        head += data
    return {"content": head, "input": True}, fd


def _write(arguments: Arguments) -> int:
    host, path = split_target(*arguments.positional("PATH"))
    params = _commit_params(arguments, path)
    content, rest = content_from(0, whole=is_many(chosen_host(arguments, host)))
    return call(arguments, "write", host, params | content, input_fd=rest)


class _Diff(View):
    def result(self, result: Fields) -> None:
        diff = result["diff"].replace("\r\n", "\n") if output.ON_TERMINAL else result["diff"]
        rows = output.content(diff).split("\n")
        self.out("\n".join(output.paint(row, _DIFF_COLOURS.get(row[:1], "")) for row in rows))
        if result["diff_truncated"]:
            self.warn(
                f"the diff is cut short; all {result['replacements']:,} replacements were made"
            )
        if result["folded"]:
            self.warn("the text matched only with quotes, dashes or spaces evened out")


def _edit(arguments: Arguments) -> int:
    host, path = split_target(*arguments.positional("PATH"))
    olds, news = arguments.texts("old"), arguments.texts("new")
    if not olds or len(olds) != len(news):
        raise UsageError("give --old and --new in pairs")
    edits = [
        {"old_text": old, "new_text": new, "replace_all": arguments.flag("all")}
        for old, new in zip(olds, news, strict=True)
    ]
    return call(arguments, "edit", host, _commit_params(arguments, path) | {"edits": edits}, _Diff)


READ = Command(
    _read,
    usage="[OPTIONS] [HOST:]PATH",
    summary="Print a file",
    details="The bytes are exact, at any size.",
    options=(
        Option("--offset N", "start at line N"),
        Option("--limit N", "print at most N lines"),
        *ON_HOST,
    ),
    examples=("farhand read web1:/etc/hosts", "farhand read web1:app.log --offset 5000 --limit 20"),
)
WRITE = Command(
    _write,
    usage="[OPTIONS] [HOST:]PATH",
    summary="Replace or create a file with what is on stdin",
    details="The file changes at once and wholly, and keeps its mode, owner and links.",
    options=(*_COMMIT_OPTIONS, *ON_HOST),
    examples=(
        "echo hello | farhand write web1:notes/today",
        "farhand write --sudo web1:/etc/motd < motd",
    ),
)
EDIT = Command(
    _edit,
    usage="[OPTIONS] [HOST:]PATH --old TEXT --new TEXT ...",
    summary="Replace text in a file, and print the diff",
    details="Each old text must occur exactly once. All pairs are applied, or none.",
    options=(
        Option("--old TEXT", "the text to replace; repeatable"),
        Option("--new TEXT", "what to put in its place"),
        Option("--all", "replace every occurrence"),
        *_COMMIT_OPTIONS,
        *ON_HOST,
    ),
    examples=("farhand edit web1:app/config.py --old 'DEBUG = True' --new 'DEBUG = False'",),
)
