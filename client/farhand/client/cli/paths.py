"""farhand stat, mkdir, remove and rename."""

from __future__ import annotations

from farhand.client.cli import output
from farhand.client.cli.calling import ON_HOST, View, call, chosen_host, split_target
from farhand.client.cli.command import Arguments, Command, Option, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from farhand.client.connection import Fields


class _Facts(View):
    def result(self, result: Fields) -> None:
        facts = result | {"mode": f"{result['mode']:04o}", "mtime": output.moment(result["mtime"])}
        self.out("".join(f"{key:12}{output.name(str(value))}\n" for key, value in facts.items()))


def _on_path(arguments: Arguments, method: str, view: type[View] = View, **params: object) -> int:
    host, path = split_target(*arguments.positional("PATH"))
    return call(arguments, method, host, {"path": path, **params}, view)


def _rename(arguments: Arguments) -> int:
    (host, path), (to_host, to) = map(split_target, arguments.positional("OLD", "NEW"))
    if to_host not in (None, chosen_host(arguments, host)):
        raise UsageError("a rename stays on one host; use `farhand cp`")
    params = {"path": path, "to": to, "overwrite": arguments.flag("force")}
    return call(arguments, "rename", host, params)


STAT = Command(
    lambda arguments: _on_path(arguments, "stat", _Facts),
    usage="[OPTIONS] [HOST:]PATH",
    summary="Show a path's type, size, mode and version",
    options=ON_HOST,
    examples=("farhand stat web1:/etc/hosts",),
)
MKDIR = Command(
    lambda arguments: _on_path(arguments, "mkdir"),
    usage="[OPTIONS] [HOST:]PATH",
    summary="Create a directory and its parents",
    options=ON_HOST,
    examples=("farhand mkdir web1:releases/next",),
)
REMOVE = Command(
    lambda arguments: _on_path(arguments, "remove", recursive=arguments.flag("recursive")),
    usage="[OPTIONS] [HOST:]PATH",
    summary="Remove a file, a link or a directory",
    options=(Option("-r --recursive", "remove all that is in it too"), *ON_HOST),
    examples=("farhand remove -r web1:releases/old",),
)
RENAME = Command(
    _rename,
    usage="[OPTIONS] [HOST:]OLD NEW",
    summary="Rename a file or directory",
    details="NEW is the whole new name, on the same host and filesystem.",
    options=(Option("-f --force", "replace NEW if it exists"), *ON_HOST),
    examples=("farhand rename web1:app.log app.log.1",),
)
