"""What `--help` prints."""

import difflib
import textwrap

from farhand.client.cli import output
from farhand.client.cli.command import Command
from farhand.client.cli.main import MODULES, load

_EXAMPLES = (
    "farhand grep -C 2 worker_processes web1:/etc/nginx",
    "farhand edit web1:app/config.py --old 'DEBUG = True' --new 'DEBUG = False'",
    "farhand bash -H web1 'make test'",
)


def _table(rows: list[tuple[str, str]]) -> str:
    width = max(len(name) for name, _ in rows)
    return "\n".join(f"  {name:{width}}  {text}" for name, text in rows)


def _examples(examples: tuple[str, ...]) -> str:
    return "Examples:\n" + "\n".join(f"  {example}" for example in examples) if examples else ""


def describe(name: str, command: Command) -> str:
    usage = "\n       ".join(
        f"farhand {name} {line}".rstrip() for line in command.usage.split("\n")
    )
    options = [
        (
            option.spelling.replace(" ", ", ", 1) if option.short else f"    {option.spelling}",
            option.help,
        )
        for option in command.options
    ]
    sections = (
        f"Usage: {usage}",
        textwrap.fill(f"{command.summary}. {command.details}", 88),
        f"Options:\n{_table(options)}",
        _examples(tuple(command.examples)),
    )
    return "\n\n".join(filter(None, sections))


def overview(argv: list[str]) -> int:
    """For a command line that names no command."""
    if argv and argv[0] not in ("-h", "--help"):
        near = difflib.get_close_matches(argv[0], MODULES, 1)
        hint = f"Did you mean `farhand {near[0]}`?" if near else "Try `farhand --help`."
        output.complain(f"{argv[0]!r} is not a command; options go after the command. {hint}")
        return 2
    sections = (
        "Usage: farhand COMMAND [OPTIONS] [ARGUMENTS]",
        "Files and commands on any host that ssh reaches, through one daemon.\n"
        "Name a host as in scp, HOST:PATH, or with -H HOST. The default host is `local`.",
        f"Commands:\n{_table([(name, load(name).summary) for name in MODULES])}",
        _examples(_EXAMPLES),
        "`farhand COMMAND --help` says more. `farhand --version` gives the version.",
    )
    output.line("\n\n".join(sections))
    return 0 if argv else 2
