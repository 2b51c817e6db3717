"""Codex."""

import json
import re
from pathlib import Path

import tomlkit

from farhand.client.launch.approvals import TOOLS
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
_SERVER = {"startup_timeout_sec": 60}
_PATCH_TOOL = "apply_patch_tool_type"
_SYSTEM = Path("/etc/codex")
_RESTRICTION = re.compile(r"""(?m)^[^#\n]*\bdecision\s*=\s*["'](?:forbidden|prompt)["']""")
_FULL_ACCESS = re.compile(
    "^--(?:yolo|dangerously-bypass-approvals-and-sandbox)$|danger-full-access"
)


def _prepare(plan: Plan) -> None:
    # Codex takes this for the root of a repository, and so reads no AGENTS.md above it.
    plan.write(plan.directory / ".git/HEAD", "")
    plan.write(plan.directory / "AGENTS.md", plan.note)
    settings = {
        **_SETTINGS,
        "mcp_servers.farhand": AGENTS["codex"].entry(plan.server) | _SERVER,
        "model_catalog_json": plan.write(plan.scratch / "models.json", _without_patching(plan)),
    }
    if file := _file_that_restricts_commands(plan):
        settings |= _asking_for_every_command(plan, file)
    plan.arguments += _FLAGS
    plan.arguments += [f"--config={key}={_toml(value)}" for key, value in settings.items()]


def _file_that_restricts_commands(plan: Plan) -> Path | None:
    home = Path(AGENTS["codex"].config_path()).parent
    files = [*home.glob("rules/*.rules"), *_SYSTEM.glob("rules/*.rules")]
    for file in *files, *_SYSTEM.glob("requirements.toml"):
        with plan.reading_rules(file):
            if _RESTRICTION.search(file.read_text("utf-8")):
                return file
    return None


def _asking_for_every_command(plan: Plan, rules: Path) -> dict[str, object]:
    """With full access Codex asks about no MCP tool. Here its sandbox has no other effect."""
    if any(map(_FULL_ACCESS.search, plan.words)):
        raise plan.refusal(
            f"the rules in {rules} do not apply to farhand's tools, and with full access "
            "you would not be asked either"
        )
    modes = {f"mcp_servers.farhand.tools.{tool}.approval_mode": "prompt" for tool in TOOLS["run"]}
    return {"sandbox_mode": "read-only", "approval_policy": "on-request", **modes}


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
