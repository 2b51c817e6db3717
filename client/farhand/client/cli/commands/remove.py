from farhand.client.cli.arguments import Arguments
from farhand.client.cli.calls import call_on_path
from farhand.client.cli.command import Command, Option, Usage
from farhand.client.cli.common import ON_HOST, PATH


def _run(arguments: Arguments, target: str) -> int:
    return call_on_path(arguments, "remove", target, recursive=arguments.flag("recursive"))


COMMAND = Command(
    Usage(_run, PATH),
    summary="Remove a file, a link or a directory",
    options=(Option("-r --recursive", "remove all that is in it too"), *ON_HOST),
    examples=("farhand remove -r web1:releases/old",),
)
