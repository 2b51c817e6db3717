"""The tools as a model sees them, from the definitions that pi's extension reads too.

Each word in agent_tools.json is paid for in every request to the model. A tool has the name of its
method. Its `fixed` parameters go with every call, and are not shown.
"""

import json
from importlib import resources
from typing import Any

from mcp import types

from farhand.protocol.methods import METHODS

Schema = dict[str, Any]

# Codex repeats this in the description of every tool.
INSTRUCTIONS = (
    "These tools act on SSH hosts; omit `host` for the default. Relative paths start at the "
    "working directory. A result ends with a [notice] that names the host and says how to get "
    "what was cut. It is not file content."
)
DEFINITIONS: dict[str, Schema] = json.loads(
    resources.files("farhand.client").joinpath("agent_tools.json").read_bytes()
)
JOB_METHODS = {
    action: f"job_{action}" for action in DEFINITIONS["job"]["parameters"]["action"]["enum"]
}
_NEVER_DEFERRED = {"anthropic/alwaysLoad": True}
_WITHOUT_SUDO = ("hosts", "forward")


def _annotations(tool: str) -> types.ToolAnnotations:
    """Where `destructiveHint` is left out, MCP takes it to be true."""
    methods = JOB_METHODS.values() if tool == "job" else [tool]
    return types.ToolAnnotations(read_only_hint=all(METHODS[name].repeatable for name in methods))


def _schema(tool: str, *, sudo: bool) -> Schema:
    definition = DEFINITIONS[tool]
    properties = definition["parameters"] | {"host": {"type": "string"}}
    if sudo and tool not in _WITHOUT_SUDO:
        properties["sudo"] = {"type": "boolean"}
    required = {"required": definition["required"]} if "required" in definition else {}
    return {"type": "object", "properties": properties, **required}


def tools(*, sudo: bool) -> list[types.Tool]:
    return [
        types.Tool(
            name=name,
            description=definition["description"],
            annotations=_annotations(name),
            input_schema=_schema(name, sudo=sudo),
            _meta=_NEVER_DEFERRED,
        )
        for name, definition in DEFINITIONS.items()
    ]
