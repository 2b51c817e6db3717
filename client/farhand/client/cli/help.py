"""What `--help` prints."""

import difflib
import textwrap
from collections.abc import Sequence

from farhand.client.cli import output, registry
from farhand.client.cli.command import Command, Kind, Operand, Usage

# Commands are listed in this order, and any others after them.
_ORDER = (
    *("bash", "read", "write", "edit", "find", "grep", "ls", "stat", "mkdir", "remove", "rename"),
    *("cp", "sync", "open", "job", "shell", "forward", "login", "disconnect", "status", "hosts"),
    *("fences", "doctor", "log", "policy", "seal", "mcp", "setup", "completion", "daemon"),
)
_EXAMPLES = (
    "farhand grep -C 2 worker_processes web1:/etc/nginx",
    "farhand edit web1:app/config.py --old 'DEBUG = True' --new 'DEBUG = False'",
    "farhand bash -H web1 'make test'",
)


def _table(rows: list[tuple[str, str]]) -> str:
    width = max(len(name) for name, _ in rows)
    return "\n".join(f"  {name:{width}}  {text}" for name, text in rows)


def _examples(examples: Sequence[str]) -> str:
    return "Examples:\n" + "\n".join(f"  {example}" for example in examples) if examples else ""


def _operand(operand: Operand) -> str:
    text = "|".join(operand.choices) or operand.name
    text = "[HOST:]" * (operand.kind in Kind.TARGETS) + text + "..." * operand.repeated
    return f"[{text}]" if operand.optional else text


def _usage_line(name: str, usage: Usage) -> str:
    words = ("farhand", name, usage.action, usage.options, *map(_operand, usage.operands))
    return " ".join(filter(None, words))


def describe(name: str, command: Command) -> str:
    usage = "\n       ".join(_usage_line(name, usage) for usage in command.usages.values())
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
        _examples(command.examples),
    )
    return "\n\n".join(filter(None, sections))


def overview(argv: list[str]) -> int:
    """For a command line that names no command."""
    if argv and argv[0] not in ("-h", "--help"):
        near = difflib.get_close_matches(argv[0], registry.NAMES, 1)
        hint = f"Did you mean `farhand {near[0]}`?" if near else "Try `farhand --help`."
        output.complain(f"{argv[0]!r} is not a command; options go after the command. {hint}")
        return 2
    names = dict.fromkeys([*_ORDER, *registry.NAMES])
    sections = (
        "Usage: farhand COMMAND [OPTIONS] [ARGUMENTS]",
        "Files and commands on any host that ssh reaches, through one daemon.\n"
        "Name a host as in scp, HOST:PATH, or with -H HOST. The default host is `local`.",
        f"Commands:\n{_table([(name, registry.load(name).summary) for name in names])}",
        _examples(_EXAMPLES),
        "`farhand COMMAND --help` says more. `farhand --version` gives the version.",
    )
    output.line("\n\n".join(sections))
    return 0 if argv else 2
