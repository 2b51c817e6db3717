"""The user's rules for an agent's own tools, as they reach the settings that farhand writes."""

import json

import pytest

from farhand.client.launch import claude, codex, gemini, opencode
from farhand.client.launch.plan import Plan
from farhand.client.launch.preparation import AGENTS
from farhand.protocol.errors import FarhandError

NO_SHELL = {"permissions": {"deny": ["Bash"]}}
NO_PUSH = '[[rule]]\ncommandPrefix = "git push"\ndecision = "deny"\n'


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    """The machine's own settings are in `system`. The agent is never run."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "GEMINI_CLI_HOME", "CODEX_HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(claude, "_MANAGED", [tmp_path / "system"])
    monkeypatch.setattr(gemini, "_SYSTEM", tmp_path / "system")
    monkeypatch.setattr(codex, "_SYSTEM", tmp_path / "system")
    answers = {
        "claude": "--tools --mcp-config --system-prompt-snapshot",
        "gemini": "0.72.0",
        "codex": '{"models": [{"apply_patch_tool_type": "freeform"}]}',
    }
    monkeypatch.setattr(Plan, "ask", lambda plan, *_: answers[plan.agent])

    def run(agent, files, *words):
        for name, content in files.items():
            (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(content if isinstance(content, str) else json.dumps(content))
        (start := tmp_path / "start").mkdir(exist_ok=True)
        plan = Plan(agent, agent, "box", "/", "name", "note", ["sh"], start, start, {}, list(words))
        AGENTS[agent].prepare(plan)
        if agent == "codex":
            return plan.arguments
        return json.loads((start / f".{agent}/settings.json").read_text())

    return run


@pytest.mark.parametrize(
    "file",
    [
        ".claude/settings.json",
        ".claude/remote-settings.json",
        "start/.claude/settings.local.json",
        "system/managed-settings.json",
        "system/managed-settings.d/10-shell.json",
    ],
)
def test_claude_has_rules_in_several_files(prepare, file):
    assert "mcp__farhand__job" in prepare("claude", {file: NO_SHELL})["permissions"]["deny"]


@pytest.mark.parametrize(
    ("matcher", "asking"),
    [("Bash", {"bash"}), ("Edit|Write", {"edit"}), (".*", set()), ("Bash|mcp__.*", set())],
)
def test_a_hook_that_would_miss_farhands_tools_makes_them_ask(prepare, matcher, asking):
    files = {".claude/settings.json": {"hooks": {"PreToolUse": [{"matcher": matcher}]}}}
    names = prepare("claude", files)["permissions"]["ask"]
    assert {name.removeprefix("mcp__farhand__") for name in names} & {"bash", "edit"} == asking


def test_geminis_settings_carry_over_and_keep_their_own_lists(prepare):
    own = """{ // mine
        "tools": {"exclude": ["write_file"], "confirmationRequired": ["web_fetch", "glob"]},
        "mcpServers": {"farhand": {"excludeTools": ["forward"]}}
    }"""
    settings = prepare("gemini", {".gemini/settings.json": own, "system/policies/a.toml": NO_PUSH})
    assert {"forward", "patch"} <= set(settings["mcpServers"]["farhand"]["excludeTools"])
    asking = {"web_fetch", "mcp_farhand_find", "mcp_farhand_bash"}
    assert asking <= set(settings["tools"]["confirmationRequired"])


def test_codexs_rules_make_commands_ask(prepare):
    asking = '--config=mcp_servers.farhand.tools.job.approval_mode="prompt"'
    allowing = '# decision = "prompt"\nprefix_rule(pattern=["ls"], decision="allow")'
    assert asking not in prepare("codex", {".codex/rules/default.rules": allowing}, "--yolo")
    assert asking in prepare("codex", {"system/requirements.toml": 'decision = "prompt"'})


@pytest.mark.parametrize(
    ("agent", "files", "words", "reason"),
    [
        ("claude", {}, ["--disallowedTools", "WebFetch", "Bash(rm *)"], "in --disallowedTools"),
        ("claude", {}, [f"--settings={json.dumps(NO_SHELL)}"], "in --settings"),
        ("claude", {".claude/settings.json": "{"}, [], "cannot be read"),
        (
            "claude",
            {"system/managed-settings.json": NO_SHELL | {"allowManagedPermissionRulesOnly": True}},
            [],
            "keeps farhand from",
        ),
        ("gemini", {"mine.toml": NO_PUSH}, ["--policy", "mine.toml"], "in --policy"),
        (
            "gemini",
            {"system/settings.json": {"tools": {"confirmationRequired": ["replace"]}}},
            [],
            "keeps farhand from",
        ),
        ("codex", {".codex/rules/a.rules": "f(decision='forbidden')"}, ["--yolo"], "full access"),
    ],
)
def test_a_rule_that_cannot_be_carried_over_is_refused(prepare, agent, files, words, reason):
    with pytest.raises(FarhandError, match=reason):
        prepare(agent, files, *words)


def test_a_prompt_is_not_taken_for_a_rule(prepare):
    prepare("claude", {}, "--disallowedTools", "WebFetch", "-p", "Read and Edit it")


def test_opencode_asks_where_some_commands_are_denied(tmp_path):
    rules = [
        {"permission": "farhand_*", "pattern": "*", "action": "allow"},
        {"permission": "bash", "pattern": "git push*", "action": "deny"},
    ]
    plan = Plan("opencode", "", "box", "/", "name", "note", ["sh"], tmp_path, tmp_path, {}, [])
    permissions = opencode._permissions(plan, rules)
    assert (permissions["farhand_bash *"], permissions["farhand_edit *"]) == ("ask", "allow")
    plan.words.append("--auto")
    with pytest.raises(FarhandError, match="with --auto"):
        opencode._permissions(plan, rules)
