"""Codex."""

import json

import tomlkit

from farhand.client.launch.plan import Agent, Plan
from farhand.client.setup.agents import AGENTS

# A version that does not know one of these fails, and is refused.
_FLAGS = ("--no-daemon", "--disable=shell_tool", "--disable=view_image")
_SETTINGS = {
    **{f"features.{name}": False for name in ("browser_use", "computer_use", "image_generation")},
    # These would tell the model of this machine's directory and sandbox.
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "project_doc_max_bytes": 1 << 20,
}
_SERVER = {"enabled": True, "startup_timeout_sec": 60}
_PATCH_TOOL = "apply_patch_tool_type"


def _prepare(plan: Plan) -> None:
    # Codex takes this for the root of a repository, and so reads no AGENTS.md above it.
    plan.write(plan.directory / ".git/HEAD", "")
    plan.write(plan.directory / "AGENTS.md", plan.note)
    settings = {
        **_SETTINGS,
        "mcp_servers.farhand": AGENTS["codex"].entry(plan.server) | _SERVER,
        "model_catalog_json": plan.write(plan.scratch / "models.json", _without_patching(plan)),
    }
    plan.arguments += _FLAGS
    plan.arguments += [f"--config={key}={_toml(value)}" for key, value in settings.items()]


def _without_patching(plan: Plan) -> object:
    """No flag turns off the local apply_patch. Codex offers it where its catalog of models does."""
    try:
        catalog = json.loads(plan.ask(*_FLAGS, "debug", "models"))
        models = catalog["models"]
        if not any(_PATCH_TOOL in model for model in models):
            raise ValueError(f"no model has {_PATCH_TOOL}")
        return catalog | {"models": [model | {_PATCH_TOOL: None} for model in models]}
    except (ValueError, TypeError, KeyError) as error:
        reason = f"this version's local apply_patch cannot be turned off ({error})"
        raise plan.refusal(reason) from error


def _toml(value: object) -> str:
    if not isinstance(value, dict):
        return tomlkit.item(value).as_string()
    (table := tomlkit.inline_table()).update(value)
    return table.as_string()


AGENT = Agent(
    _prepare,
    instructions=("AGENTS.md", "AGENTS.override.md"),
    refused=("-C", "--cd", "--cloud", "--remote", "--worktree"),
)
