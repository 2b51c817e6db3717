"""Ways round a path rule, other than by spelling."""

import os
from pathlib import Path

import pytest

from tests.support.namespace import Account
from tests.support.policy import SECRET, attempt, contents, plant, rule, set_policy
from tests.support.waiting import wait_until
from tests.support.wire import fails


@pytest.fixture
def vault(box):
    files = {"top/vault/key": SECRET, "top/vault/sub/key": SECRET, "top/vaulted": "hunter open"}
    plant(box.dir, files | {"link": Path("top")})
    set_policy(box.sandbox, rule("deny", box.dir / "top/vault"))
    return box.dir / "top/vault"


@pytest.mark.parametrize("parent", ["top", "link", ".", "top/../link/"])
def test_a_look_at_a_parent_leaves_the_denied_out_and_says_so(box, vault, parent):
    for method, params in {"grep": {"pattern": "hunter"}, "find": {"pattern": "*"}}.items():
        found = box.wire.call(method, path=parent, render=True, **params)
        assert "vaulted" in found["display"]
        assert "policy left something out" in found["display"]
        assert "key" not in str(found)
    copied = box.wire.call("copy", path=parent, to=box.sandbox.new_directory(), recursive=True)
    assert copied["hidden"] == 1
    names = {Path(name).name for name in contents(Path(copied["path"]))}
    assert names & {"vault", "key", "vaulted"} == {"vaulted"}


def test_the_command_line_says_that_something_was_left_out(box, vault):
    for args in (["ls", "top"], ["grep", "hunter", "top"], ["find", "*", "top"]):
        done = box.run(*args)
        assert b"vaulted" in done.stdout
        assert b"left something out" in done.stderr


def test_a_watch_of_a_parent_does_not_see_the_denied_change(box, vault):
    def version():
        return attempt(box.wire, "watch", path="top")[1]["data"][0]["version"]

    first = version()
    plant(vault, {"new": "x"})
    vault.rename(box.dir / "gone")
    assert version() == first
    plant(box.dir, {"top/new": "x"})
    assert version() != first


def test_a_watch_ends_when_its_file_becomes_denied(box):
    plant(box.dir, {"file": "x"})
    id = box.wire.send("watch", path="file")
    box.wire.next_data(id)
    set_policy(box.sandbox, rule("deny", box.dir / "file"))
    with fails("denied"):
        box.wire.wait(id)


@pytest.mark.parametrize("access", ["deny", "read-only"])
def test_nothing_on_the_way_to_a_guarded_path_can_be_moved_removed_or_replaced(box, access):
    links = {
        "a/first": Path("../b/second"),
        "b/second": Path("../c/real"),
        "spare/second": Path("x"),
    }
    plant(box.dir, {"c/real/key": SECRET, "spare/file": "x", **links})
    set_policy(box.sandbox, rule(access, box.dir / "a/first/key", box.dir / "absent/key"))
    before = contents(box.dir)
    for name in ("a", "a/first", "b", "b/second", "c", "c/real"):
        assert attempt(box.wire, "remove", path=name, recursive=True)[0] == "denied", name
        assert attempt(box.wire, "rename", path=name, to="moved")[0] == "denied", name
        assert attempt(box.wire, "rename", path="spare", to=name, overwrite=True)[0] == "denied"
        assert attempt(box.wire, "bash", command=f"mv {name} moved")[0] == "denied", name
    assert attempt(box.wire, "rename", path="spare", to="absent")[0] == "denied"
    (box.dir / "spare/file").unlink()
    assert box.wire.call("copy", path="spare/.", to="b", recursive=True)["failed"]
    assert contents(box.dir) | {"spare/file": "x"} == before
    box.wire.call("write", path="a/first/beside", content="allowed")


def test_a_tree_copied_over_a_parent_leaves_the_denied_alone(box, vault):
    plant(box.dir, {"new/vault/key": "evil", "new/other": "fine"})
    assert box.wire.call("copy", path="new/.", to="top", recursive=True)["failed"]
    assert ((vault / "key").read_text(), (box.dir / "top/other").read_text()) == (SECRET, "fine")


def test_a_link_out_of_a_guarded_directory_is_guarded(box):
    plant(box.dir, {"open": "x", "vault/out": Path("../open"), "hop": Path("vault/out")})
    set_policy(box.sandbox, rule("deny", box.dir / "vault"))
    assert [attempt(box.wire, "read", path=p)[0] for p in ("vault/out", "hop", "open")] == [
        *("denied", "denied", "ok")
    ]


def test_a_link_to_a_denied_file_can_be_removed(box, vault):
    plant(box.dir, {"top/alias": vault / "key"})
    assert "version" not in box.wire.call("stat", path="link/alias")
    box.wire.call("remove", path="link/alias")
    assert (vault / "key").exists()


def test_a_hard_link_to_a_denied_file_is_denied(box):
    plant(box.dir, {"key": SECRET, "d/open": "hunter open", "d/other": "hunter too"})
    os.link(box.dir / "key", box.dir / "d/twin")
    set_policy(box.sandbox, rule("deny", box.dir / "key"))
    assert attempt(box.wire, "read", path="d/twin")[0] == "denied"
    assert attempt(box.wire, "write", path="d/twin", content="x")[0] == "denied"
    found = box.wire.call("grep", path="d", pattern="hunter")["matches"]
    assert [match["path"] for match in found] == ["open", "other"]


@pytest.mark.parametrize("method", ["read", "stat", "ls", "mkdir", "remove"])
def test_errors_do_not_tell_what_is_under_a_denied_path(box, vault, method):
    plant(box.dir, {"in": vault, "top/vault/loop": Path("loop")})
    tails = ("key", "absent", "key/", "key/x", "absent/x", "x" * 300, "sub/../../vaulted")
    tails += ("absent/../../vaulted", "key/../../vaulted", "loop/../x")
    paths = [f"{head}/{tail}" for head in ("top/vault", "in") for tail in tails]
    answers = set()
    for path in [*paths, "top/vault/loop/x"]:
        code, told = attempt(box.wire, method, path=path)
        answers.add((code, told["message"].replace(path, "PATH")))
    assert [code for code, _ in answers] == ["denied"]


def test_a_way_through_a_read_only_directory_is_no_change_to_it(box):
    plant(box.dir, {"fixed/file": "x"})
    set_policy(box.sandbox, rule("read-only", box.dir / "fixed"))
    assert box.wire.call("write", cwd=box.dir / "fixed", path="../new", content="x")["created"]


def test_a_rule_that_cannot_be_resolved_guards_its_names_and_hinders_nothing_else(box):
    plant(box.dir, {"a": Path("b"), "b": Path("a"), "file": "x", "key": SECRET})
    odd = [f"{box.dir}/{name}" for name in ("a/key", "file/key", "x" * 300, "absent/../key")]
    set_policy(box.sandbox, rule("deny", *odd))
    assert box.wire.call("read", path="file")["text"] == "x"
    assert box.wire.call("bash", command="echo ran")["stdout"] == "ran\n"
    for path in [*odd, "b/key", "key"]:
        assert attempt(box.wire, "read", path=path)[0] == "denied", path
    assert attempt(box.wire, "remove", path="b")[0] == "denied"


def test_a_rule_follows_its_link_to_a_new_target(box):
    plant(box.dir, {"old": "x", "new": SECRET, "current": Path("old")})
    set_policy(box.sandbox, rule("deny", box.dir / "current"))
    assert attempt(box.wire, "read", path="old")[0] == "denied"
    (box.dir / "current").unlink()
    (box.dir / "current").symlink_to("new")
    assert attempt(box.wire, "read", path="current")[0] == "denied"
    wait_until(lambda: attempt(box.wire, "read", path="new")[0] == "denied")
    assert attempt(box.wire, "read", path="old")[0] == "ok"


def test_what_another_client_left_in_the_private_directory_is_denied(box):
    plant(box.dir, {"key": f"{SECRET}\n" * 4000, ".farhand-tmp-1": SECRET})
    set_policy(box.sandbox, rule("deny", box.dir / "key", clients=["mcp"]))
    saved = Path(box.wire.call("bash", command="cat key")["full_output_path"])
    box.wire.call("job_wait", job=box.wire.call("job_start", command="cat key")["job"])
    agent, private = box.connect(kind="mcp"), saved.parent.parent
    assert box.wire.call("grep", path=private, pattern=SECRET)["count"]
    for path in (box.home, private.parent, box.dir):
        assert agent.call("grep", path=path, pattern=SECRET)["count"] == 0
    for path in (private, saved.parent, private / "jobs", private / "notes", private / "undo"):
        assert attempt(agent, "ls", path=path)[0] == "denied"
    assert attempt(agent, "bash", command=f"cat {saved.parent}/*.log")[0] == "denied"
    (journal,) = box.sandbox.state_dir.glob("journal-*.sqlite")
    assert attempt(agent, "read", path=journal)[0] == "denied"

    own = agent.call("bash", command="seq 5000")["full_output_path"]
    assert agent.call("read", path=own, limit=1)["text"] == "1\n"
    assert agent.call("grep", path=own, pattern="^4999$")["count"] == 1
    assert agent.call("bash", command=f"head -n 1 {own}")["stdout"] == "1\n"


def test_a_loop_under_a_denied_path_is_not_told_of(box, vault):
    plant(box.dir, {"in": vault, "top/vault/loop": Path("loop")})
    assert attempt(box.wire, "read", path="in/loop")[0] == "denied"


def test_a_copy_does_not_tell_what_is_under_a_denied_path(box, vault):
    for to in ("sub/", "absent/", "key/x", "absent/x"):
        assert attempt(box.wire, "copy", path="top/vaulted", to=f"{vault}/{to}")[0] == "denied", to


def test_a_copy_cannot_put_a_link_on_the_way_to_a_guarded_path(box):
    plant(box.dir, {"evil/file": "evil", "new/absent": box.dir / "evil", "top/x": ""})
    set_policy(box.sandbox, rule("read-only", box.dir / "top/absent/file"))
    assert box.wire.call("copy", path="new/.", to="top", recursive=True)["failed"]
    assert not (box.dir / "top/absent/file").exists()


def test_a_listing_does_not_tell_whether_a_link_finds_something_denied(box, vault):
    plant(box.dir, {"d/a": vault / "key", "d/b": vault / "absent", "d/c": box.dir / "top"})
    entries = box.wire.call("ls", path="d")["entries"]
    assert [entry.get("target_type") for entry in entries] == [None, None, "directory"]


def test_a_watch_of_a_parent_says_that_it_leaves_something_out(box, vault):
    assert attempt(box.wire, "watch", path="top")[1]["data"][0]["hidden"] == 1


@pytest.mark.root
@pytest.mark.parametrize("python", [None, "none"])
def test_path_rules_hold_under_real_sudo(sandbox, python):
    home = sandbox.add_host("box", account=Account(sudo="nopasswd"), python=python).home
    top = plant(home / "top", {"vault/key": SECRET, "fixed": "one", "open": "hunter open"})
    plant(top, {"link": Path("vault/key")}).chmod(0o700)  # so that only root gets this far
    set_policy(sandbox, rule("deny", "~/top/vault"), rule("read-only", top / "fixed"))
    before, wire = contents(top), sandbox.connect()

    def as_root(method, **params):
        return attempt(wire, method, host="box", sudo=True, **params)

    assert attempt(wire, "read", host="box", path="top/open")[0] == "permission_denied"
    assert as_root("read", path="top/fixed")[1]["text"] == "one"
    for method, params in [
        ("read", {"path": top / "vault/key"}),
        ("read", {"path": "top/link"}),
        ("write", {"path": "~/top/vault/new", "content": "x"}),
        ("edit", {"path": "top/fixed", "edits": [{"old_text": "one", "new_text": "two"}]}),
        ("rename", {"path": "top", "to": "moved"}),
        ("remove", {"path": "top", "recursive": True}),
        ("bash", {"command": "cat top/link"}),
    ]:
        assert as_root(method, **params)[0] == "denied", (method, params)
    _, found = as_root("grep", pattern="hunter", path="top")
    assert [match["path"] for match in found["matches"]] == ["open"]
    assert contents(top) == before
