"""farhand setup."""

from farhand.client.cli.command import Arguments, Command, Option, UsageError
from farhand.client.setup import mcp, nvim, pi, systemd

_TARGETS = {"systemd": systemd, "mcp": mcp, "pi": pi, "nvim": nvim}
_OWN_OPTIONS = [option for target in _TARGETS.values() for option in target.OPTIONS]


def _run(arguments: Arguments) -> int:
    if not arguments.words or arguments.words[0] not in _TARGETS:
        raise UsageError(f"say what to set up: {', '.join(_TARGETS)}")
    target = _TARGETS[arguments.words[0]]
    for option in _OWN_OPTIONS:
        # pi says for itself where a host and a directory go.
        explained = target is pi and option.name in ("host", "cwd")
        if arguments.flag(option.name) and not (option in target.OPTIONS or explained):
            raise UsageError(f"`setup {arguments.words[0]}` takes no --{option.name}")
    return int(target.run(arguments))


SETUP = Command(
    _run,
    usage="systemd|pi|nvim [--undo]\nmcp [claude|codex|cursor] [OPTIONS]",
    summary="Install the service, or connect an agent or editor",
    details="With no agent named, `setup mcp` prints the entry and changes nothing.",
    options=(
        Option("--undo", "remove what was installed"),
        *_OWN_OPTIONS,
    ),
    examples=(
        "farhand setup systemd",
        "farhand setup mcp claude --hosts 'web*'",
        "farhand setup nvim",
    ),
)
