from farhand.client.cli.arguments import Arguments, chosen_host, split_target
from farhand.client.cli.calls import call
from farhand.client.cli.command import Command, Kind, Operand, Option, Usage, UsageError
from farhand.client.cli.common import ON_HOST


def _run(arguments: Arguments, old: str, new: str) -> int:
    (host, path), (to_host, to) = split_target(old), split_target(new)
    if to_host not in (None, chosen_host(arguments, host)):
        raise UsageError("a rename stays on one host; use `farhand cp`")
    params = {"path": path, "to": to, "overwrite": arguments.flag("force")}
    return call(arguments, "rename", host, params)


COMMAND = Command(
    Usage(_run, Operand("OLD", Kind.PATH), Operand("NEW")),
    summary="Rename a file or directory",
    details="NEW is the whole new name, on the same host and filesystem.",
    options=(Option("-f --force", "replace NEW if it exists"), *ON_HOST),
    examples=("farhand rename web1:app.log app.log.1",),
)
