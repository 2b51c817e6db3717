"""farhand setup mcp: one entry in an agent's config, with all else left as it was."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from farhand.client.blocking import Client
from farhand.client.cli import mcp, output
from farhand.client.cli.command import Arguments, UsageError
from farhand.client.setup import installed
from farhand.protocol.errors import FarhandError

OPTIONS = mcp.OPTIONS

Fields = dict[str, Any]
_NAME = "farhand"
# Codex gives a server only the variables that it names. Without these, the agent would get a
# daemon of its own, apart from your locks and your policy, and no ssh-agent.
_CODEX_VARIABLES = (
    "SSH_AUTH_SOCK",
    *(f"XDG_{name}" for name in ("RUNTIME_DIR", "CONFIG_HOME", "STATE_HOME")),
    *(f"FARHAND_{name}" for name in ("SOCKET", "SSH_CONFIG", "HOST", "CWD", "CONNECT_TIMEOUT")),
)


def _set_entry(document: Any, section: str, entry: Fields | None) -> None:
    """None removes it. Keys that the user added to the entry, such as `env`, stay."""
    servers = document.get(section, {}) if isinstance(document, dict) else None
    if not isinstance(servers, dict) or not isinstance(servers.get(_NAME, {}), dict):
        raise ValueError(f"`{section}` is not a table of servers")
    if entry is None:
        servers.pop(_NAME, None)
    elif section not in document:
        document[section] = {_NAME: entry}
    elif _NAME not in servers:
        servers[_NAME] = entry
    else:
        own = servers[_NAME]
        if "env_vars" in entry:
            kept = list(own.get("env_vars", ()))
            entry = entry | {"env_vars": kept + [v for v in entry["env_vars"] if v not in kept]}
        own.update({key: value for key, value in entry.items() if own.get(key) != value})


def _unique(pairs: list[tuple[str, object]]) -> Fields:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return fields


def _in_json(text: str, entry: Fields | None) -> str:
    before, after = (json.loads(text.strip() or "{}", object_pairs_hook=_unique) for _ in range(2))
    _set_entry(after, "mcpServers", entry and {"type": "stdio", **entry})
    if after == before:
        return text
    indent = match[1] if (match := re.match(r"\s*\{\r?\n([ \t]+)", text)) else "  "
    return json.dumps(after, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"


def _in_toml(text: str, entry: Fields | None) -> str:
    import tomllib

    import tomlkit

    entry = entry and {**entry, "env_vars": list(_CODEX_VARIABLES)}
    document, expected = tomlkit.parse(text), tomllib.loads(text)
    _set_entry(expected, "mcp_servers", entry)
    if entry and re.search(r"^mcp_servers\.", text, re.MULTILINE):
        # Among dotted keys, a table's header would capture the keys that follow it.
        (inline := tomlkit.inline_table()).update(entry)
        entry = inline
    _set_entry(document, "mcp_servers", entry)
    changed = tomlkit.dumps(document)
    # Keeping comments and layout is delicate, so a second parser checks the meaning.
    if {"mcp_servers": {}} | tomllib.loads(changed) != {"mcp_servers": {}} | expected:
        raise ValueError("its layout cannot be kept")
    return changed


@dataclass(frozen=True)
class _Agent:
    directory: str
    variable: str  # which moves the directory
    file: str
    change: Callable[[str, Fields | None], str]

    def config_path(self) -> str:
        directory = os.path.expanduser(os.environ.get(self.variable) or self.directory)
        return os.path.abspath(os.path.join(directory, self.file))


_AGENTS = {
    "claude": _Agent("~", "CLAUDE_CONFIG_DIR", ".claude.json", _in_json),
    "codex": _Agent("~/.codex", "CODEX_HOME", "config.toml", _in_toml),
    "cursor": _Agent("~/.cursor", "", "mcp.json", _in_json),
}


def run(arguments: Arguments) -> int:
    _, name = arguments.positional("mcp", "AGENT", defaults=[""])
    entry = None if arguments.flag("undo") else _entry(arguments)
    if not name and entry:
        output.write(_in_json("", entry))
        return 0
    if name not in _AGENTS:
        raise UsageError(f"name an agent: {', '.join(_AGENTS)}")
    path = _AGENTS[name].config_path()
    if not _install(_AGENTS[name], entry):
        output.line(f"{path} needs no change")
    elif entry:
        output.line(f"Added farhand to {path}\nRestart {name} to use it.")
    else:
        output.line(f"Removed farhand from {path}")
    return 0


def _entry(arguments: Arguments) -> Fields:
    mcp.allowed_hosts(arguments)  # a mistake is easier to see here than in an agent's log
    program, *words = [*installed.command(), "mcp"]
    for option in OPTIONS:
        for value in arguments.texts(option.name):
            words += [f"--{option.name}", value] if option.value else [f"--{option.name}"]
    return {"command": program, "args": words}


def _install(agent: _Agent, entry: Fields | None) -> bool:
    """False if there was nothing to change."""
    path = agent.config_path()
    os.umask(0o077)  # agents keep tokens in these files
    with installed.local_client() as client:
        content, version = _read(client, path)
        try:
            changed = agent.change(content.decode(), entry).encode(errors="backslashreplace")
        except (ValueError, TypeError, RecursionError) as error:
            raise FarhandError(
                "config",
                f"{path} was left as it is: {error}. Mend it, or add the entry that "
                "`farhand setup mcp` prints by hand",
            ) from error
        if changed != content:
            client.write(path, changed, if_version=version)  # the agent may be running
    return changed != content


def _read(client: Client, path: str) -> tuple[bytes, str]:
    parts: list[Fields] = []
    try:
        version = client.call("read", on_data=parts.append, path=path, stream=True)["version"]
    except FarhandError as error:
        if error.code != "not_found":
            raise
        return b"", "absent"
    return b"".join(part["data"] for part in parts), version
