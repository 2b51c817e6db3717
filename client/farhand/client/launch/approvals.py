"""Carrying a user's rules for an agent's own tools over to the tools that replace them.

A rule against a whole tool denies its counterparts. A rule about some commands or paths cannot be
translated, so the counterparts always ask, even in a mode that otherwise asks nothing.
"""

from collections.abc import Sequence
from typing import Literal

Kind = Literal["run", "change", "read"]
Verdict = Literal["ask", "deny"]

TOOLS: dict[Kind, tuple[str, ...]] = {
    "run": ("bash", "job", "forward", "workspace"),
    "change": ("write", "edit", "patch", "undo", "copy"),
    "read": ("read", "grep", "find", "ls", "diff"),
}


def tools_with(verdict: Verdict, rules: Sequence[tuple[Kind, Verdict]]) -> list[str]:
    tools = [tool for kind in TOOLS if (kind, verdict) in rules for tool in TOOLS[kind]]
    if verdict == "ask" and any(kind == "run" for kind, _ in rules):
        tools += ["write", "edit"]  # their `validate` runs a command
    return tools
