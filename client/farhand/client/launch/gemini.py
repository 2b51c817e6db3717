"""Gemini CLI.

It is set up by the settings of the directory that it starts in. Its variable for a system settings
file is of no use, since that file must belong to root.
"""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from farhand.client.launch.approvals import Kind, Verdict, tools_with
from farhand.client.launch.plan import Agent, Plan
from farhand.client.setup.agents import AGENTS

_KINDS: dict[str, Kind] = {
    "run_shell_command": "run",
    **dict.fromkeys(["replace", "write_file"], "change"),
    **dict.fromkeys(["read_file", "read_many_files", "list_directory", "glob"], "read"),
    "grep_search": "read",
}
_LOCAL_TOOLS = [*_KINDS, "list_background_processes", "read_background_output"]
# Gemini ignores a setting that it does not know, and says that 1.0 will drop `tools.exclude`.
_OLDEST, _TOO_NEW = (0, 72), (1, 0)


def _prepare(plan: Plan) -> None:
    _require_version(plan)
    trust = "GEMINI_CLI_TRUST_WORKSPACE"
    if plan.env.get("GEMINI_RESTRICTED_MODE") == "true" or plan.env.get(trust) == "false":
        raise plan.refusal(f"GEMINI_RESTRICTED_MODE or {trust} makes it ignore farhand's settings")
    # Other runs share the settings, so the server's command reaches them through variables.
    words = {f"FARHAND_SERVER_{number}": word for number, word in enumerate(plan.server)}
    plan.env |= words | {trust: "true"}
    rules = list(_users_rules(plan))
    settings = AGENTS["gemini"].config([f"${name}" for name in words])
    settings["mcpServers"]["farhand"]["excludeTools"] = tools_with("deny", rules)
    asking = [f"mcp_farhand_{tool}" for tool in tools_with("ask", rules)]
    settings["tools"] = {"exclude": _LOCAL_TOOLS}
    if asking:
        settings["tools"]["confirmationRequired"] = asking
    settings["context"] = {"includeDirectoryTree": False}
    plan.write(plan.directory / ".gemini/settings.json", settings)
    plan.write(plan.directory / "GEMINI.md", plan.note)


def _require_version(plan: Plan) -> None:
    said = plan.ask("--version").strip()
    found = re.search(r"^(\d+)\.(\d+)", said, re.MULTILINE)
    if not (found and _OLDEST <= (int(found[1]), int(found[2])) < _TOO_NEW):
        oldest, too_new = (".".join(map(str, each)) for each in (_OLDEST, _TOO_NEW))
        raise plan.refusal(
            f"its local tools can be turned off from version {oldest} and before {too_new}, "
            f"and this is {said[:80]!r}"
        )


def _users_rules(plan: Plan) -> Iterator[tuple[Kind, Verdict]]:
    for file in Path(AGENTS["gemini"].config_path()).parent.glob("policies/*.toml"):
        try:
            for rule in tomllib.loads(file.read_text("utf-8")).get("rule", ()):
                if rule["decision"] == "allow" or "mcpName" in rule:
                    continue
                whole = rule.keys() <= {"toolName", "decision", "priority", "denyMessage", "name"}
                verdict: Verdict = "deny" if whole and rule["decision"] == "deny" else "ask"
                names = rule.get("toolName", "run_shell_command")
                names = [names] if isinstance(names, str) else names
                yield from ((_KINDS[name], verdict) for name in names if name in _KINDS)
        except (ValueError, TypeError, KeyError) as error:
            raise plan.refusal(f"the rules in {file} cannot be read: {error}") from error


AGENT = Agent(
    _prepare,
    instructions=("AGENTS.md", "GEMINI.md"),
    refused=("-w", "--worktree", "-s", "--sandbox"),
)
