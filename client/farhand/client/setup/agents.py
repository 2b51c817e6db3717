"""The MCP entry in an agent's config. All else in that file is left as it was."""

import json
import os
import re
from dataclasses import dataclass
from typing import Any

from farhand.client.blocking import Client
from farhand.client.connection import Fields
from farhand.client.setup import commented_json, installation
from farhand.protocol.errors import FarhandError

_NAME = "farhand"
# Codex and Gemini hide variables from a server unless its entry names them. Without these, the
# agent would get a daemon of its own, apart from your locks and your policy, and no ssh-agent.
_VARIABLES = (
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
        if "env" in entry:
            entry = entry | {"env": entry["env"] | own.get("env", {})}
        own.update({key: value for key, value in entry.items() if own.get(key) != value})


def _change_json(text: str, section: str, entry: Fields | None) -> str:
    before, after = (commented_json.loads(text, unique_keys=True) for _ in range(2))
    _set_entry(after, section, entry)
    if after == before:
        return text
    ours = after[section].get(_NAME)
    if entry and _NAME in before.get(section, ()):  # comments within the entry stay too
        for key in entry:
            if ours[key] != before[section][_NAME].get(key):
                text = commented_json.with_member(text, [section, _NAME, key], ours[key])
    else:
        text = commented_json.with_member(text, [section, _NAME], ours)
    if commented_json.loads(text) != after:
        raise ValueError("its layout cannot be kept")
    return text


def _change_toml(text: str, section: str, entry: Fields | None) -> str:
    import tomllib

    import tomlkit

    document, expected = tomlkit.parse(text), tomllib.loads(text)
    _set_entry(expected, section, entry)
    if entry and re.search(rf"^{section}\.", text, re.MULTILINE):
        # Among dotted keys, a table's header would capture the keys that follow it.
        (inline := tomlkit.inline_table()).update(entry)
        entry = inline
    _set_entry(document, section, entry)
    changed = tomlkit.dumps(document)
    # Keeping comments and layout is delicate, so a second parser checks the meaning.
    if {section: {}} | tomllib.loads(changed) != {section: {}} | expected:
        raise ValueError("its layout cannot be kept")
    return changed


@dataclass(frozen=True)
class _Agent:
    directory: str
    variable: str  # the environment variable that overrides `directory`
    file: str
    options: Fields  # what its entry has besides the command
    section: str = "mcpServers"
    splits_command: bool = True  # into `command` and `args`
    overriding_file: str = ""  # one that the agent prefers, if it exists
    plain_json: bool = False  # the agent takes no comments

    def config_path(self) -> str:
        directory = os.path.expanduser(os.environ.get(self.variable) or self.directory)
        overridden = os.path.isfile(os.path.join(directory, self.overriding_file))
        file = self.overriding_file if overridden else self.file
        return os.path.abspath(os.path.join(directory, file))

    def entry(self, command: list[str]) -> Fields:
        if self.splits_command:
            return {"command": command[0], "args": command[1:], **self.options}
        return {"command": command, **self.options}

    def config(self, command: list[str]) -> Fields:
        """A whole config that holds the entry alone."""
        return {self.section: {_NAME: self.entry(command)}}

    def change(self, text: str, command: list[str] | None) -> str:
        if self.plain_json:
            json.loads(text.removeprefix("\ufeff").strip() or "{}")
        change = _change_toml if self.file.endswith(".toml") else _change_json
        return change(text, self.section, self.entry(command) if command else None)


# Each entry makes the agent wait for the server, and describe its tools from the first request on.
AGENTS = {
    "claude": _Agent(
        "~",
        "CLAUDE_CONFIG_DIR",
        ".claude.json",
        {"type": "stdio", "alwaysLoad": True},
        plain_json=True,
    ),
    "codex": _Agent(
        "~/.codex",
        "CODEX_HOME",
        "config.toml",
        {
            "enabled": True,
            "required": True,
            "omit_tools_from": ["deferred"],
            "env_vars": list(_VARIABLES),
        },
        section="mcp_servers",
    ),
    "cursor": _Agent("~/.cursor", "", "mcp.json", {"type": "stdio"}),
    "gemini": _Agent(
        "~",
        "GEMINI_CLI_HOME",
        ".gemini/settings.json",
        {"env": {name: f"${{{name}:-}}" for name in _VARIABLES}},
    ),
    "opencode": _Agent(
        "~/.config",
        "XDG_CONFIG_HOME",
        "opencode/opencode.json",
        {"type": "local", "enabled": True},
        section="mcp",
        splits_command=False,
        overriding_file="opencode/opencode.jsonc",
    ),
}


def common_config(command: list[str]) -> str:
    """The entry in the form that most other agents take."""
    return AGENTS["cursor"].change("", command)


def set_up(name: str, command: list[str] | None) -> str:
    """A `command` of None removes farhand from the agent's config."""
    agent = AGENTS[name]
    path = agent.config_path()
    os.umask(0o077)  # agents keep tokens in these files
    with installation.local_client() as client:
        content, version = _read(client, path)
        try:
            changed = agent.change(content.decode(), command).encode(errors="backslashreplace")
        except (ValueError, TypeError, RecursionError) as error:
            by_hand = f"add this by hand:\n{agent.change('', command)}" if command else "edit it"
            message = f"{path} was left as it is: {error}. Mend it, or {by_hand.rstrip()}"
            raise FarhandError("config", message) from error
        if changed == content:
            return f"{path} needs no change"
        client.write(path, changed, if_version=version)  # the agent may be running
    if command is None:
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
