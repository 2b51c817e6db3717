"""Claude Code."""

import json
import os
import re
from pathlib import Path

from farhand.client.connection import Fields
from farhand.client.launch.approvals import TOOLS, Kind, Rule, Verdict, rules_of, tools_with
from farhand.client.launch.plan import Agent, Plan, read_settings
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
_MANAGED = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))


def _prepare(plan: Plan) -> None:
    plan.require_flags("--tools", "--mcp-config", "--system-prompt-snapshot")
    _refuse_rules_in_arguments(plan)
    rules = _users_rules(plan)
    permissions = {v: [f"mcp__farhand__{t}" for t in tools_with(v, rules)] for v in _VERDICTS}
    # The commands within a skill would run on this machine.
    settings = {"permissions": permissions, "disableSkillShellExecution": True}
    plan.write(plan.directory / ".claude/settings.json", settings)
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


def _users_rules(plan: Plan) -> set[Rule]:
    home = Path(plan.env.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()
    managed = [home / "remote-settings.json"]  # the copy of those that an organization serves
    for directory in _MANAGED:
        managed += [directory / "managed-settings.json"]
        managed += directory.glob("managed-settings.d/*.json")
    rules: set[Rule] = set()
    exclusive = None
    for file in *managed, home / "settings.json", plan.directory / ".claude/settings.local.json":
        with plan.reading_rules(file):
            rules |= _rules_in(settings := read_settings(file))
        if file in managed and settings.get("allowManagedPermissionRulesOnly"):
            exclusive = file
    if rules and exclusive:
        raise plan.refusal(f"{exclusive} keeps farhand from carrying over the local tools' rules")
    return rules


def _rules_in(settings: Fields) -> set[Rule]:
    rules: set[Rule] = set()
    for verdict in _VERDICTS:
        rules |= rules_of(settings.get("permissions", {}).get(verdict, ()), verdict, _KINDS)
    # A hook may refuse some calls of a tool, and will not see those of its counterparts.
    for hook in settings.get("hooks", {}).get("PreToolUse", ()):
        if (matcher := hook.get("matcher")) not in (None, "", "*"):
            names = re.compile(matcher.replace(",", "|").replace(" ", ""))
            rules |= {
                (kind, "ask")
                for tool, kind in _KINDS.items()
                if names.fullmatch(tool) and not names.fullmatch(f"mcp__farhand__{TOOLS[kind][0]}")
            }
    return rules


def _refuse_rules_in_arguments(plan: Plan) -> None:
    denied = " ".join(plan.values("--disallowedTools", "--disallowed-tools"))
    if _KINDS.keys() & re.split(r"[\s,(]", denied):
        raise plan.refusal_of_rules_in("--disallowedTools")
    for given in plan.values("--settings"):
        with plan.reading_rules("--settings"):
            if given.lstrip().startswith("{"):
                settings = json.loads(given)
            else:  # a file, or the prompt that follows
                settings = read_settings(Path(given)) if os.path.isfile(given) else {}
            if _rules_in(settings):
                raise plan.refusal_of_rules_in("--settings")


AGENT = Agent(
    _prepare,
    instructions=("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"),
    refused=(
        *("--tools", "--append-system-prompt-file", "--safe-mode", "-w", "--worktree"),
        *("--bg", "--background", "--cloud", "--desktop", "--environment", "--setting-sources"),
    ),
)
