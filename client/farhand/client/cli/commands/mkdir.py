from farhand.client.cli.calls import call_on_path
from farhand.client.cli.command import Command, Usage
from farhand.client.cli.common import ON_HOST, PATH

COMMAND = Command(
    Usage(lambda arguments, target: call_on_path(arguments, "mkdir", target), PATH),
    summary="Create a directory and its parents",
    options=ON_HOST,
    examples=("farhand mkdir web1:releases/next",),
)
