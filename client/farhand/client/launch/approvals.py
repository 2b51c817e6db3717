"""Carrying a user's rules for an agent's own tools over to the tools that replace them.

A rule against a whole tool denies its counterparts. A rule about some commands or paths cannot be
translated, so the counterparts always ask, even in a mode that otherwise asks nothing.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Literal

Kind = Literal["run", "change", "read"]
Verdict = Literal["ask", "deny"]
Rule = tuple[Kind, Verdict]

TOOLS: dict[Kind, tuple[str, ...]] = {
    "run": ("bash", "job", "forward", "workspace"),
    "change": ("write", "edit", "patch", "undo", "copy"),
    "read": ("read", "grep", "find", "ls", "diff"),
}


def tools_with(verdict: Verdict, rules: Collection[Rule]) -> list[str]:
    return [tool for kind in TOOLS if (kind, verdict) in rules for tool in TOOLS[kind]]


def rules_of(entries: Iterable[str], verdict: Verdict, kinds: Mapping[str, Kind]) -> set[Rule]:
    """Claude Code and Gemini both write a rule as `Tool` or `Tool(pattern)`."""
    parts = (entry.removesuffix(")").partition("(") for entry in entries)
    return {
        (kinds[tool], verdict if pattern in ("", "*") else "ask")
        for tool, _, pattern in parts
        if tool in kinds
    }
