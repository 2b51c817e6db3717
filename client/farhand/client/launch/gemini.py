"""Gemini CLI.

It is set up by the settings of the directory that it starts in. Its variable for a system settings
file is of no use, since that file must belong to root.
"""

import os
import re
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path

from farhand.client.connection import Fields
from farhand.client.launch.approvals import Kind, Rule, Verdict, rules_of, tools_with
from farhand.client.launch.plan import Agent, Plan, read_settings
from farhand.client.setup.agents import AGENTS

_KINDS: dict[str, Kind] = {
    "run_shell_command": "run",
    **dict.fromkeys(["replace", "write_file"], "change"),
    **dict.fromkeys(["read_file", "read_many_files", "list_directory", "glob"], "read"),
    **dict.fromkeys(["grep_search", "search_file_content"], "read"),
    "ShellTool": "run",
}
_LOCAL_TOOLS = [*_KINDS, "list_background_processes", "read_background_output"]
# Gemini ignores a setting that it does not know, and says that 1.0 will drop `tools.exclude`.
_OLDEST, _TOO_NEW = (0, 72), (1, 0)
_SYSTEM = Path(
    "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
)


def _prepare(plan: Plan) -> None:
    _require_version(plan)
    trust = "GEMINI_CLI_TRUST_WORKSPACE"
    if plan.env.get("GEMINI_RESTRICTED_MODE") == "true" or plan.env.get(trust) == "false":
        raise plan.refusal(f"GEMINI_RESTRICTED_MODE or {trust} makes it ignore farhand's settings")
    # Other runs share the settings, so the server's command reaches them through variables.
    words = {f"FARHAND_SERVER_{number}": word for number, word in enumerate(plan.server)}
    plan.env |= words | {trust: "true"}
    for flag in "--policy", "--admin-policy":
        if _policy_rules(plan, ",".join(plan.values(flag)).split(",")):
            raise plan.refusal_of_rules_in(flag)
    rules, asking, denied = _users_rules(plan)
    settings = AGENTS["gemini"].config([f"${name}" for name in words])
    settings["mcpServers"]["farhand"]["excludeTools"] = denied + tools_with("deny", rules)
    asking += [f"mcp_farhand_{tool}" for tool in tools_with("ask", rules)]
    settings["tools"] = {"exclude": _LOCAL_TOOLS, "confirmationRequired": asking}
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


def _users_rules(plan: Plan) -> tuple[set[Rule], list[str], list[str]]:
    """Also the lists that ours replace: `confirmationRequired`, and farhand's `excludeTools`."""
    own = Path(AGENTS["gemini"].config_path())
    system = Path(plan.env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or _SYSTEM / "settings.json")
    defaults = plan.env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
    rules = _policy_rules(plan, [str(own.parent / "policies"), str(_SYSTEM / "policies")])
    asking, denied = [], []
    for file in Path(defaults or system.with_name("system-defaults.json")), own, system:
        with plan.reading_rules(file):
            tools = (settings := read_settings(file)).get("tools", {})
            asking += tools.get("confirmationRequired", ())
            denied += settings.get("mcpServers", {}).get("farhand", {}).get("excludeTools", ())
            rules |= rules_of(asking, "ask", _KINDS)
            rules |= rules_of(tools.get("exclude", ()), "deny", _KINDS)
            for key in "policyPaths", "adminPolicyPaths":
                rules |= _policy_rules(plan, settings.get(key, ()))
    if "confirmationRequired" in tools and tools_with("ask", rules):  # it outranks our list
        raise plan.refusal(f"{system} keeps farhand from carrying over the local tools' rules")
    return rules, asking, denied


def _policy_rules(plan: Plan, places: Iterable[str]) -> set[Rule]:
    """Each place is a policy file, or a directory of them."""
    rules: set[Rule] = set()
    for place in map(os.path.expanduser, filter(None, places)):
        for file in [Path(place)] if os.path.isfile(place) else Path(place).glob("*.toml"):
            with plan.reading_rules(file):
                for rule in tomllib.loads(file.read_text("utf-8")).get("rule", ()):
                    rules |= _carried_over(rule)
    return rules


def _carried_over(rule: Fields) -> set[Rule]:
    if rule["decision"] == "allow" or "mcpName" in rule:
        return set()
    whole = rule.keys() <= {"toolName", "decision", "priority", "denyMessage", "name"}
    verdict: Verdict = "deny" if whole and rule["decision"] == "deny" else "ask"
    names = rule.get("toolName", "run_shell_command")
    return rules_of([names] if isinstance(names, str) else names, verdict, _KINDS)


AGENT = Agent(
    _prepare,
    instructions=("AGENTS.md", "GEMINI.md"),
    refused=("-w", "--worktree", "-s", "--sandbox"),
)
