"""The MCP entry in an agent's config. All else in that file is left as it was."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from farhand.client.blocking import Client
from farhand.client.connection import Fields
from farhand.client.setup import installation
from farhand.protocol.errors import FarhandError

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


def change_json(text: str, entry: Fields | None) -> str:
    before, after = (json.loads(text.strip() or "{}", object_pairs_hook=_unique) for _ in range(2))
    _set_entry(after, "mcpServers", entry and {"type": "stdio", **entry})
    if after == before:
        return text
    indent = match[1] if (match := re.match(r"\s*\{\r?\n([ \t]+)", text)) else "  "
    return json.dumps(after, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"


def _change_toml(text: str, entry: Fields | None) -> str:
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
    variable: str  # the environment variable that overrides `directory`
    file: str
    change: Callable[[str, Fields | None], str]

    def config_path(self) -> str:
        directory = os.path.expanduser(os.environ.get(self.variable) or self.directory)
        return os.path.abspath(os.path.join(directory, self.file))


AGENTS = {
    "claude": _Agent("~", "CLAUDE_CONFIG_DIR", ".claude.json", change_json),
    "codex": _Agent("~/.codex", "CODEX_HOME", "config.toml", _change_toml),
    "cursor": _Agent("~/.cursor", "", "mcp.json", change_json),
}


def set_up(name: str, entry: Fields | None) -> str:
    """An `entry` of None removes farhand from the agent's config."""
    agent = AGENTS[name]
    path = agent.config_path()
    os.umask(0o077)  # agents keep tokens in these files
    with installation.local_client() as client:
        content, version = _read(client, path)
        try:
            changed = agent.change(content.decode(), entry).encode(errors="backslashreplace")
        except (ValueError, TypeError, RecursionError) as error:
            raise FarhandError(
                "config",
                f"{path} was left as it is: {error}. Mend it, or add the entry that "
                "`farhand setup mcp` prints by hand",
            ) from error
        if changed == content:
            return f"{path} needs no change"
        client.write(path, changed, if_version=version)  # the agent may be running
    if entry is None:
        return f"Removed farhand from {path}"
    return f"Added farhand to {path}\nRestart {name} to use it."


def _read(client: Client, path: str) -> tuple[bytes, str]:
    parts: list[Fields] = []
    try:
        version = client.call("read", on_data=parts.append, path=path, stream=True)["version"]
    except FarhandError as error:
        if error.code != "not_found":
            raise
        return b"", "absent"
    return b"".join(part["data"] for part in parts), version
