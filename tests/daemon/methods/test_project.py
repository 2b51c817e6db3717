import os
import pwd
from pathlib import Path

from tests.support.policy import SECRET, plant, rule, set_policy
from tests.support.sshd import make_key
from tests.support.wire import fails

BOTH = ["AGENTS.md", "CLAUDE.md"]


def texts(result):
    return [file["text"] for file in result["instructions"]]


def test_it_describes_the_account_and_gathers_instructions_from_the_root_down(remote):
    files = {"AGENTS.md": "above", "repo/AGENTS.md": "root", "repo/app/CLAUDE.md": "app"}
    plant(remote.dir, files | {"repo/CLAUDE.md": Path("AGENTS.md"), "link": Path("repo/app")})
    remote.sandbox.execute("git", "init", "-b", "trunk", remote.dir / "repo", check=True)
    result = remote.wire.call("project", path="link", instructions=BOTH)
    assert result["path"] == f"{remote.dir}/repo/app"
    assert result["repository"] == f"{remote.dir}/repo"
    assert result["user"] == pwd.getpwuid(os.getuid()).pw_name
    assert os.uname().release in result["system"]
    assert (texts(result), result["left_out"]) == (["root", "app"], [])
    if remote.kind != "busybox":
        assert "trunk" in result["git"] and "?? ../AGENTS.md" in result["git"]


def test_it_needs_a_directory_but_no_repository(remote):
    plant(remote.dir, {"AGENTS.md": "above", "app/file": ""})
    result = remote.wire.call("project", path="app")
    assert (result["repository"], result["git"], texts(result)) == (None, None, [])
    with fails("wrong_type"):
        remote.wire.call("project", path="app/file")
    with fails("not_found"):
        remote.wire.call("project", path="missing")


def test_what_cannot_be_given_is_named(remote):
    plant(
        remote.dir, {"key": SECRET, "app/AGENTS.md": Path("../key"), "app/GEMINI.md": "x" * 99999}
    )
    os.mkfifo(remote.dir / "app/CLAUDE.md")
    result = remote.wire.call("project", path="app", instructions=[*BOTH, "GEMINI.md"])
    assert [Path(file["path"]).name for file in result["left_out"]] == BOTH
    assert [(len(f["text"]), f["whole"]) for f in result["instructions"]] == [(65536, False)]
    assert SECRET not in str(result)


def test_git_is_not_run_where_commands_are_off(sandbox):
    sandbox.execute("git", "init", check=True)
    sandbox.execute("git", "config", "core.fsmonitor", "touch ran; false", check=True)
    set_policy(sandbox, {"clients": ["mcp"], "bash": False})
    assert sandbox.connect(kind="mcp").call("project")["git"] is None
    assert not (sandbox.home / "ran").exists()
    assert sandbox.connect().call("project")["git"]
    assert (sandbox.home / "ran").exists()


def test_instructions_obey_the_policy_and_seals(sandbox):
    app = plant(sandbox.new_directory(), {"AGENTS.md": "signed", "CLAUDE.md": SECRET})
    (signers := sandbox.root / "signers").write_text(f"me {make_key(sandbox.root / 'key')}\n")
    wire = sandbox.connect()
    wire.call("seal", path=str(app), key=str(sandbox.root / "key"))
    rules = rule("sealed", app), rule("deny", app / "CLAUDE.md")
    set_policy(sandbox, *rules, seals={"allowed_signers": signers})
    assert texts(wire.call("project", path=str(app), instructions=BOTH)) == ["signed"]
    (app / "AGENTS.md").write_text(SECRET)
    result = wire.call("project", path=str(app), instructions=BOTH)
    assert SECRET not in str(result) and len(result["left_out"]) == 2
