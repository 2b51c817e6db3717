"""A client that may run no commands cannot leave one for a login or for git to run."""

from pathlib import Path

from tests.support.policy import attempt, plant, set_policy


def test_start_up_files_and_repositories_are_read_only_without_bash(box):
    plant(box.dir, {"app/.git/config": "", "hooks": Path("app/.git"), "staged/config": ""})
    set_policy(box.sandbox, {"clients": ["mcp"], "bash": False})
    wire = box.connect(kind="mcp")
    for path in (
        *("~/.profile", "~/.ssh/rc", "~/.local/bin/rg", "~/.config/git/config"),
        *("app/.git/hooks/pre-commit", "app/.git/config", "hooks/x", "new/.git"),
    ):
        code, error = attempt(wire, "write", path=path, content="true")
        assert (code, "turns off commands" in error.get("rule", "")) == ("denied", True), path
    assert attempt(wire, "rename", path="staged", to=".git")[0] == "denied"

    for path in "app/.gitignore", "app/.github/x", "app/bin/x", "app/.profile":
        wire.call("write", path=path, content="")
    wire.call("read", path="app/.git/config")
    wire.call("remove", path="staged", recursive=True)
    box.connect(kind="cli").call("write", path="app/.git/hooks/pre-commit", content="")
