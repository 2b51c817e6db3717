from farhand.client.cli.arguments import Arguments
from farhand.client.cli.calls import call_on_path
from farhand.client.cli.command import Command, Option, Usage, UsageError
from farhand.client.cli.common import ON_HOST, PATH
from farhand.client.cli.writes import WRITE_OPTIONS, DiffPrinter, write_params


def _run(arguments: Arguments, target: str) -> int:
    olds, news = arguments.texts("old"), arguments.texts("new")
    if not olds or len(olds) != len(news):
        raise UsageError("give --old and --new in pairs")
    edits = [
        {"old_text": old, "new_text": new, "replace_all": arguments.flag("all")}
        for old, new in zip(olds, news, strict=True)
    ]
    return call_on_path(
        arguments, "edit", target, DiffPrinter, edits=edits, **write_params(arguments)
    )


COMMAND = Command(
    Usage(_run, PATH, options="[OPTIONS] --old TEXT --new TEXT"),
    summary="Replace text in a file, and print the diff",
    details="Give --old and --new in pairs. Each old text must occur exactly once. "
    "All pairs are applied, or none.",
    options=(
        Option("--old TEXT", "the text to replace; repeatable"),
        Option("--new TEXT", "what to put in its place"),
        Option("--all", "replace every occurrence"),
        *WRITE_OPTIONS,
        *ON_HOST,
    ),
    examples=("farhand edit web1:app/config.py --old 'DEBUG = True' --new 'DEBUG = False'",),
)
