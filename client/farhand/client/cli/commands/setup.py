from collections.abc import Callable
from functools import partial

from farhand.client.cli import output
from farhand.client.cli.arguments import Arguments
from farhand.client.cli.command import Command, Operand, Option, Usage, UsageError
from farhand.client.cli.commands import mcp
from farhand.client.setup import agents, installation, plugins, systemd, vscode


def _set_up(name: str, set_up: Callable[[bool], str], arguments: Arguments) -> int:
    if name == "pi" and (arguments.flag("host") or arguments.flag("cwd")):
        raise UsageError("pi takes its host as it starts: pi --ssh-host HOST --ssh-cwd DIR")
    for option in mcp.OPTIONS:
        if arguments.flag(option.name):
            raise UsageError(f"`setup {name}` takes no --{option.name}")
    output.line(output.sanitized(set_up(arguments.flag("undo"))))
    return 0


def _set_up_vscode(arguments: Arguments, editor: str | None = None) -> int:
    return _set_up("vscode", partial(vscode.set_up, editor), arguments)


def _set_up_mcp(arguments: Arguments, agent: str | None = None) -> int:
    command = None if arguments.flag("undo") else _mcp_command(arguments)
    if agent:
        output.line(agents.set_up(agent, command))
    elif command:
        output.write(agents.common_config(command))
    else:
        raise UsageError(f"name an agent: {', '.join(agents.AGENTS)}")
    return 0


def _mcp_command(arguments: Arguments) -> list[str]:
    mcp.allowed_hosts(arguments)  # a mistake is easier to see here than in an agent's log
    words = [*installation.command(), "mcp"]
    for option in mcp.OPTIONS:
        for value in arguments.texts(option.name):
            words += [f"--{option.name}", value] if option.takes_value else [f"--{option.name}"]
    return words


COMMAND = Command(
    Usage(partial(_set_up, "systemd", systemd.set_up), action="systemd", options="[--undo]"),
    Usage(_set_up_mcp, Operand("AGENT", choices=agents.AGENTS, optional=True), action="mcp"),
    Usage(partial(_set_up, "pi", plugins.set_up_pi), action="pi", options="[--undo]"),
    Usage(partial(_set_up, "nvim", plugins.set_up_nvim), action="nvim", options="[--undo]"),
    Usage(_set_up_vscode, Operand("EDITOR", optional=True), action="vscode", options="[--undo]"),
    summary="Install the service, or connect an agent or editor",
    details="With no agent named, `setup mcp` prints the entry and changes nothing.",
    options=(Option("--undo", "remove what was installed"), *mcp.OPTIONS),
    examples=(
        "farhand setup systemd",
        "farhand setup mcp claude --hosts 'web*'",
        "farhand setup nvim",
    ),
)
