"""Nobody overwrites a change that they have not seen."""

import os

import pytest

from tests.support.wire import edit, fails


def tamper(path):
    """Change a byte, leaving the size and the modification time as they were."""
    before = path.stat()
    with open(path, "r+b") as file:
        file.seek(4)
        file.write(b"!")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("size", [10, 6_000_000])
def test_an_outside_change_is_stale_until_read_again(remote, size):
    path, wire = remote.dir / "f", remote.wire
    path.write_text("one\n" + "-\n" * size)
    version = wire.call("read", path="f", limit=1)["version"]
    tamper(path)
    with fails("stale"):
        edit(wire, "f", "one", "two")
    with fails("stale"):
        wire.call("write", path="f", content="x")
    with fails("stale"):
        edit(remote.connect(), "f", "one", "two", if_version=version)
    wire.call("read", path="f", limit=1)
    edit(wire, "f", "one", "two")
    version = edit(wire, "f", "two", "six")["version"]
    edit(remote.connect(), "f", "six", "ten", if_version=version)
    assert path.read_text().startswith("ten\n!\n")


def test_the_same_content_is_no_change(remote):
    (remote.dir / "f").write_text("one")
    remote.wire.call("read", path="f")
    (remote.dir / "f").unlink()
    (remote.dir / "f").write_text("one")
    assert edit(remote.wire, "f", "one", "two")["replacements"] == 1


def test_a_client_that_never_read_is_not_checked(remote):
    remote.wire.call("write", path="f", content="a b")
    edit(remote.connect(), "f", "a", "A")
    edit(remote.wire, "f", "b", "B")
    assert (remote.dir / "f").read_text() == "A B"


def test_other_names_for_the_file_share_what_was_read(remote):
    (remote.dir / "f").write_text("one two")
    os.link(remote.dir / "f", remote.dir / "hard")
    (remote.dir / "soft").symlink_to("f")
    remote.wire.call("read", path="soft")
    edit(remote.wire, "hard", "one", "ONE")
    edit(remote.wire, "f", "two", "TWO")
    edit(remote.connect(), "f", "ONE", "1")
    for name in ("f", "hard", "soft"):
        with fails("stale"):
            edit(remote.wire, name, "TWO", "2")


def test_a_removed_file_is_stale_until_seen_to_be_gone(remote):
    (remote.dir / "f").write_text("x")
    remote.wire.call("read", path="f")
    (remote.dir / "f").unlink()
    with fails("stale"):
        remote.wire.call("write", path="f", content="y")
    with fails("not_found"):
        remote.wire.call("read", path="f")
    assert remote.wire.call("write", path="f", content="y")["created"]
    remote.wire.call("read", path="f")
    remote.wire.call("remove", path="f")
    assert remote.wire.call("write", path="f", content="z")["created"]


def test_absent_creates_only_once(remote):
    remote.wire.call("write", path="f", content="first", if_version="absent")
    with fails("stale"):
        remote.wire.call("write", path="f", content="second", if_version="absent")


def test_an_agent_overwrites_only_what_it_knows(remote):
    agent = remote.connect(agent=True)
    (remote.dir / "theirs").write_text("a")
    edit(agent, "theirs", "a", "b")
    with fails("stale") as error:
        agent.call("write", path="theirs", content="x")
    assert "not read" in error.message
    agent.call("write", path="mine", content="1")
    edit(agent, "mine", "1", "2")
    agent.call("write", path="mine", content="3")
    edit(remote.wire, "mine", "3", "4")
    edit(agent, "mine", "4", "5")
    with fails("stale"):
        agent.call("write", path="mine", content="6")


def test_a_name_remembers_across_connections_and_a_killed_daemon(sandbox):
    (sandbox.home / "f").write_text("one two")
    named = {"FARHAND_CLIENT": "me"}
    sandbox.run("read", "f", env=named, check=True)
    sandbox.kill_daemon()
    (sandbox.home / "f").write_text("one TWO")
    refused = sandbox.run("edit", "f", "--old", "one", "--new", "1", env=named)
    assert (refused.returncode, b"changed since" in refused.stderr) == (1, True)
    sandbox.run("edit", "f", "--old", "one", "--new", "1", check=True)
