"""A patch that is interrupted at any step leaves every file old or every file new."""

import itertools
import os
import shutil
from contextlib import suppress

import pytest

from tests.support.faults import Faults
from tests.support.patches import Executable, Link, git_diff, plant, tree_of
from tests.support.waiting import wait_until
from tests.support.wire import WireError, fails

TEXT = b"".join(b"line %d\n" % number for number in range(12))
# Each kind of step: `shared` has a hard link, and `to-file` and `to-directory` change their kind.
OLD = {
    "edited": b"old\n",
    "shared": b"one\n" + TEXT,
    "mode": b"#!/bin/sh\n",
    "gone/deep/file": b"gone\n",
    "moved": b"moved\n" * 9,
    "link": Link("edited"),
    "to-directory": b"a file\n",
    "to-file/sub/file": b"beneath\n",
}
NEW = {
    "edited": b"new\n",
    "shared": b"one, longer\n" + TEXT,
    "mode": Executable(b"#!/bin/sh\n"),
    "made/here": b"moved\n" * 9,
    "link": Link("mode"),
    "to-directory/file": b"inside\n",
    "to-file": b"flat\n",
}
FEW_OLD, FEW_NEW = dict.fromkeys("abc", b"old\n"), dict.fromkeys("abc", b"new\n")


class Scene:
    def __init__(self, sandbox, old, new, *variants):
        self.sandbox, self.old = sandbox, old
        (sandbox.config_dir / "config.toml").write_text("history = false\n")  # for fewer steps
        self.host = sandbox.add_host("box", delay=0)
        self.faults = Faults(sandbox, *variants)
        self.diff = git_diff(sandbox.new_directory(), old, new, "-M")
        self.dir = sandbox.new_directory() / "tree"
        self.connect().call("stat", path="/")

    def connect(self):
        self.wire = self.sandbox.connect()
        self.wire.defaults = {"host": "box"}
        return self.wire

    def stop_at(self, step):
        shutil.rmtree(self.dir, ignore_errors=True)
        plant(self.dir, self.old)
        if "shared" in self.old:
            (self.dir.parent / "twin").unlink(missing_ok=True)
            os.link(self.dir / "shared", self.dir.parent / "twin")
        self.faults.arm(step)
        self.call = self.wire.send("patch", path=str(self.dir), diff=self.diff)
        wait_until(lambda: self.faults.sprung(step))
        return self.faults.stopped()

    def visible(self):
        return {name: each for name, each in tree_of(self.dir).items() if ".farhand" not in name}

    def stops(self):
        """The number and name of each step, and what is to be seen there."""
        found = []
        for step in itertools.count(1):
            with self.stop_at(step) as worker:
                found.append((step, worker.step, self.visible()))
            self.wire.wait(self.call)
            if worker.step == "reply":
                return found

    def step_where(self, files):
        """The step before the rename that follows this state."""
        return next(n for n, name, seen in self.stops() if seen == files and name == "rename")

    def lose_everything_at(self, step):
        with self.stop_at(step) as worker:
            self.faults.kill_daemon()
            worker.kill()
        return worker.step

    def restart_and_read(self):
        """With no journal, as after a power cut here too, only the read itself can see to it."""
        journals = list(self.sandbox.state_dir.rglob("journal*"))
        assert journals
        for journal in journals:
            journal.unlink()
        self.faults.start_daemon()
        self.connect().call("read", path="/etc/passwd")


def test_the_caller_gets_the_true_answer_after_a_kill_or_a_cut(sandbox):
    """Of the steps of one kind that follow each other with nothing to be seen, one is tried."""
    scene, seen = Scene(sandbox, OLD, NEW), set()
    for step, name, visible in scene.stops():
        if (name, repr(visible)) in seen or name in ("sync", "write note", "imitate"):
            continue
        seen.add((name, repr(visible)))
        with scene.stop_at(step) as worker:
            scene.host.relay.cut() if len(seen) % 5 == 0 else worker.kill()
        assert len(scene.wire.wait(scene.call)["files"]) == 10, (step, name)
        wait_until(lambda: tree_of(scene.dir) == NEW)
        assert (scene.dir.parent / "twin").read_bytes() == NEW["shared"]
        assert scene.wire.call("fences")["fences"] == []
    assert {"link", "mkdir", "rmdir", "rename", "mid-write data"} <= {name for name, _ in seen}
    assert list(scene.host.home.glob(".local/state/farhand/worker-*/un*/*")) == []


@pytest.mark.parametrize("variants", [(), ("no-chmod",)], ids=["links", "copies"])
def test_a_plain_read_finds_all_old_or_all_new(sandbox, variants):
    """Each state that the files pass through is tried, and the last step before the reply."""
    new = NEW | ({"mode": OLD["mode"]} if variants else {})
    scene, outcomes = Scene(sandbox, OLD, new, *variants), []
    stops = scene.stops()
    firsts = [next(group)[0] for _, group in itertools.groupby(stops, lambda stop: stop[2])]
    for step in [*firsts[:: 3 if variants else 1], stops[-1][0] - 2]:
        scene.lose_everything_at(step)
        scene.restart_and_read()
        outcomes.append(tree_of(scene.dir))
        assert outcomes[-1] in (OLD, new), step
        assert (scene.dir.parent / "twin").read_bytes() == outcomes[-1]["shared"]
    assert len(firsts) > 10
    assert (outcomes[0], outcomes[-1]) == (OLD, new)


@pytest.fixture
def scene(sandbox):
    return Scene(sandbox, FEW_OLD, FEW_NEW)


def test_a_worker_that_was_running_already_sees_to_it_too(scene, sandbox):
    step = scene.step_where(FEW_OLD | {"a": b"new\n"})
    env = {"FARHAND_SOCKET": sandbox.new_directory() / "other.sock"}
    env["XDG_STATE_HOME"] = sandbox.new_directory()
    sandbox.run("ls", "box:/", env=env, check=True)
    scene.lose_everything_at(step)
    assert sandbox.run("read", f"box:{scene.dir}/a", env=env, check=True).stdout == b"old\n"
    assert tree_of(scene.dir) == FEW_OLD


def test_a_power_cut_may_keep_a_later_rename_and_lose_an_earlier_one(scene):
    scene.lose_everything_at(scene.step_where(FEW_NEW | {"c": b"old\n"}))
    (saved,) = scene.dir.glob(".farhand*-0.old")
    (scene.dir / "a").rename(saved.with_suffix(".new"))
    os.link(saved, scene.dir / "a")
    scene.restart_and_read()
    assert tree_of(scene.dir) == FEW_OLD


@pytest.mark.parametrize(
    ("changed", "rest"), [("a", FEW_NEW), ("c", FEW_OLD)], ids=["new file", "old file"]
)
def test_what_an_outsider_does_before_the_next_contact_is_kept(scene, changed, rest):
    scene.lose_everything_at(scene.step_where(FEW_OLD | {"a": b"new\n"}))
    (scene.dir / changed).write_bytes(b"theirs\n")
    scene.restart_and_read()
    assert tree_of(scene.dir) == rest | {changed: b"theirs\n"}


@pytest.mark.parametrize("trouble", ["both sides", "temporary files removed"])
def test_what_can_go_neither_way_is_fenced_and_named(scene, trouble):
    scene.lose_everything_at(scene.step_where(FEW_NEW | {"c": b"old\n"}))
    if trouble == "both sides":
        plant(scene.dir, {"a": b"theirs\n", "c": b"theirs\n"})
    else:
        for path in scene.dir.glob(".farhand*"):
            path.unlink()
    scene.faults.start_daemon()
    wire = scene.connect()
    wait_until(lambda: f"{scene.dir}/a could not" in wire.call("fences")["fences"][0]["reason"])
    with fails("fenced"):
        wire.call("write", path=str(scene.dir / "b"), content="")
    (fence,) = wire.call("fences")["fences"]
    if trouble == "both sides":
        (saved,) = scene.dir.glob(".farhand*")
        assert str(saved) in fence["reason"]
        assert saved.read_bytes() == b"old\n"
        assert scene.visible() == {"a": b"theirs\n", "b": b"old\n", "c": b"theirs\n"}
    wire.call("fence_clear", fence=fence["fence"])
    wire.call("write", path=str(scene.dir / "b"), content="")


def test_an_outsider_midway_has_the_patch_taken_back_and_tried_again(sandbox):
    old, new = dict.fromkeys("abc", TEXT), dict.fromkeys("abc", b"first\n" + TEXT)
    scene = Scene(sandbox, old, new)
    step = scene.step_where(old | {"a": new["a"]})
    with scene.stop_at(step):
        (scene.dir / "c").write_bytes(TEXT + b"theirs\n")
    scene.wire.wait(scene.call)
    assert tree_of(scene.dir) == new | {"c": new["c"] + b"theirs\n"}
    with scene.stop_at(step):
        (scene.dir / "c").write_bytes(b"theirs\n")
    with fails("no_match"):
        scene.wire.wait(scene.call)
    assert tree_of(scene.dir) == old | {"c": b"theirs\n"}


def test_a_directory_that_becomes_a_link_meanwhile_is_not_followed(sandbox):
    scene = Scene(sandbox, {"d/a": b"old\n"}, {"d/a": b"new\n"})
    outside = scene.dir.parent / "outside"
    step = next(number for number, name, _ in scene.stops() if name == "sync")
    with scene.stop_at(step):
        (scene.dir / "d").rename(outside)
        (scene.dir / "d").symlink_to(outside)
    with fails("wrong_type"):
        scene.wire.wait(scene.call)
    assert tree_of(outside) == {"a": b"old\n"}


def test_a_cancelled_patch_says_what_became_of_it(scene):
    for step, _, _ in scene.stops()[::3]:
        with scene.stop_at(step):
            scene.wire.call("cancel", id=scene.call)
            scene.wire.call("stat", path="/")  # which follows the cancel to the worker
        expected = FEW_OLD
        with suppress(WireError):
            scene.wire.wait(scene.call)
            expected = FEW_NEW
        assert tree_of(scene.dir) == expected


def test_a_link_to_a_host_without_python_is_cut_between_two_files(sandbox):
    host, wire = sandbox.add_host("box", busybox=True, delay=0), sandbox.connect()
    root = plant(sandbox.new_directory(), FEW_OLD)
    edits = [{"old_text": "old", "new_text": "old, then new"}]  # Applied twice, this would show.
    files = [{"path": "a", "to": "d/a"}, *({"path": name, "edits": edits} for name in "bc")]
    call = wire.send("patch", host="box", path=str(root), files=files)
    wait_until(lambda: (root / "b").read_bytes() != b"old\n", 60)
    host.relay.cut()
    assert (root / "c").read_bytes() == b"old\n"
    wire.wait(call)
    assert tree_of(root) == {"d/a": b"old\n"} | dict.fromkeys("bc", b"old, then new\n")
