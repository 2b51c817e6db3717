"""opencode.

Each of its agents, such as build, plan and the sub-agents, has a list of rules in which the last
that fits decides. By default the rules allow every MCP tool without asking.
"""

import json
import re
from fnmatch import fnmatchcase

from farhand.client.connection import Fields
from farhand.client.launch.approvals import TOOLS, Kind, tools_with
from farhand.client.launch.plan import Agent, Plan
from farhand.client.setup.agents import AGENTS

_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_KINDS: dict[str, Kind] = {"bash": "run", "edit": "change", "read": "read"}
# `task` gives a sub-agent any file of this machine that its prompt names as `@PATH`.
_LOCAL_TOOLS = (*_KINDS, "glob", "grep", "list", "lsp", "task")
_NEVER_ASKING = {"--auto", "--yolo", "--dangerously-skip-permissions"}
_AGENT_HEADING = re.compile(r"^(\S.*) \((?:primary|subagent|all)\)$", re.MULTILINE)


def _prepare(plan: Plan) -> None:
    ours = AGENTS["opencode"].config(plan.server) | {
        "instructions": [plan.write(plan.scratch / "note.md", plan.note)],
        "agent": {name: {"permission": _permissions(plan, r)} for name, r in _rules(plan).items()},
    }
    try:
        plan.env[_VARIABLE] = json.dumps(_merged(json.loads(plan.env.get(_VARIABLE) or "{}"), ours))
    except ValueError as error:
        raise plan.refusal(f"{_VARIABLE} is not plain JSON: {error}") from error
    for name, rules in _rules(plan).items():
        if left := [tool for tool in _LOCAL_TOOLS if not _is_denied(rules, tool)]:
            raise plan.refusal(f"its agent {name} would keep the local {', '.join(left)}")


def _rules(plan: Plan) -> dict[str, list[Fields]]:
    _, *parts = _AGENT_HEADING.split(plan.ask("agent", "list"))
    try:
        if not parts:
            raise ValueError("it lists no agent")
        return dict(zip(parts[::2], map(json.loads, parts[1::2]), strict=True))
    except ValueError as error:
        raise plan.refusal(f"this version does not show its permissions: {error}") from error


def _permissions(plan: Plan, rules: list[Fields]) -> dict[str, str]:
    """Each key ends in " *", which fits the bare name too.

    A key that the user also has would take that one's place in the order, and might not be last.
    """
    general = [rule for rule in rules if rule["pattern"] == "*"]
    denied = tools_with("deny", [(k, "deny") for t, k in _KINDS.items() if _is_denied(general, t)])
    narrow = [rule for rule in rules if rule["pattern"] != "*" and rule["action"] == "deny"]
    asking = tools_with("ask", [(k, "ask") for t, k in _KINDS.items() if _fitting(narrow, t)])
    if asking and (flags := _NEVER_ASKING.intersection(plan.words)):
        raise plan.refusal(
            "your rules that deny some commands or paths do not apply to farhand's tools, "
            f"and with {min(flags)} you would not be asked either"
        )
    permissions = {f"{tool} *": "deny" for tool in _LOCAL_TOOLS}
    for tool in (tool for tools in TOOLS.values() for tool in tools):
        name = f"farhand_{tool}"
        last = _fitting(general, name)[-1]
        named = last["permission"].startswith("farhand") and tool not in asking
        chosen = last["action"] == "deny" or named
        permissions[f"{name} *"] = "deny" if tool in denied else last["action"] if chosen else "ask"
    return permissions


def _fitting(rules: list[Fields], tool: str) -> list[Fields]:
    return [rule for rule in rules if fnmatchcase(tool, rule["permission"].removesuffix(" *"))]


def _is_denied(rules: list[Fields], tool: str) -> bool:
    last = _fitting(rules, tool)[-1:]
    return [(rule["pattern"], rule["action"]) for rule in last] == [("*", "deny")]


def _merged(theirs: object, ours: object) -> object:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {
            key: [*theirs.get(key, ()), *value]
            if key == "instructions"
            else _merged(theirs.get(key), value)
            for key, value in ours.items()
        }
    return ours


AGENT = Agent(
    _prepare, instructions=("AGENTS.md", "CLAUDE.md"), refused=("--dir", "--attach", "attach")
)
