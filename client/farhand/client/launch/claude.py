"""Claude Code."""

import json
from collections.abc import Iterator
from pathlib import Path

from farhand.client.launch.approvals import Kind, Verdict, tools_with
from farhand.client.launch.plan import Agent, Plan
from farhand.client.setup.agents import AGENTS

# Only these built-in tools stay, for sub-agents too. So a tool that a later version adds is off.
_KEPT = (
    *("Agent", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "Skill", "ToolSearch"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskStop", "TaskUpdate", "TodoWrite"),
    *("WebFetch", "WebSearch"),
)
_KINDS: dict[str, Kind] = {
    "Bash": "run",
    **dict.fromkeys(["Edit", "Write"], "change"),
    **dict.fromkeys(["Read", "Grep", "Glob"], "read"),
}
_VERDICTS: tuple[Verdict, ...] = ("ask", "deny")


def _prepare(plan: Plan) -> None:
    plan.require_flags("--tools", "--mcp-config", "--system-prompt-snapshot")
    rules = list(_users_rules(plan))
    permissions = {v: [f"mcp__farhand__{t}" for t in tools_with(v, rules)] for v in _VERDICTS}
    plan.write(plan.directory / ".claude/settings.json", {"permissions": permissions})
    servers = plan.write(plan.scratch / "mcp.json", AGENTS["claude"].config(plan.server))
    # Not CLAUDE.md, in which `@PATH` from the host would import a file of this machine.
    note = plan.write(plan.scratch / "note.md", plan.note)
    plan.arguments += [
        f"--tools={','.join(_KEPT)}",
        f"--mcp-config={servers}",
        f"--append-system-prompt-file={note}",
        "--system-prompt-snapshot=off",  # or a resumed conversation would keep its old note
    ]
    plan.env["CLAUDE_CODE_DISABLE_AUTO_MEMORY"] = "1"  # it is kept with the local file tools


def _users_rules(plan: Plan) -> Iterator[tuple[Kind, Verdict]]:
    file = Path(plan.env.get("CLAUDE_CONFIG_DIR") or "~/.claude", "settings.json").expanduser()
    try:
        permissions = json.loads(file.read_bytes().strip() or "{}").get("permissions", {})
        for verdict in _VERDICTS:
            for rule in permissions.get(verdict, ()):
                tool, _, pattern = rule.removesuffix(")").partition("(")
                if tool in _KINDS:
                    yield _KINDS[tool], verdict if pattern in ("", "*") else "ask"
    except FileNotFoundError:
        return
    except (ValueError, TypeError, AttributeError) as error:
        raise plan.refusal(f"the permissions in {file} cannot be read: {error}") from error


AGENT = Agent(
    _prepare,
    instructions=("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"),
    refused=(
        *("--tools", "--append-system-prompt-file", "--safe-mode", "-w", "--worktree"),
        *("--bg", "--background", "--cloud", "--desktop", "--environment"),
    ),
)
