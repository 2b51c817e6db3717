"""The daemon on a disk that is full or read-only, and on a home that other machines share."""

import json
import shutil
from types import SimpleNamespace

import pytest

from tests.support.sandbox import FARHAND
from tests.support.waiting import wait_until
from tests.support.wire import fails

pytestmark = pytest.mark.root
SMALL = "size=2m,nr_inodes=200,mode=700"
SOCKET_FILES = {".sock", ".lock", ".start"}


def start_in(sandbox, namespace):
    sandbox.execute(*namespace.command(FARHAND, "daemon", "--start"), check=True)
    return sandbox.connect(client="me")


@pytest.fixture
def own(sandbox):
    """A daemon's surroundings, with its state on a small disk."""
    namespace, disk = sandbox.add_namespace(), sandbox.home / ".local"
    namespace.mount_tmpfs(disk, SMALL)

    def spoil(trouble):
        if trouble == "read-only":
            namespace.remount(disk, "ro")
        else:
            namespace.fill(disk, inodes=trouble == "inodes")

    def mend():
        namespace.remount(disk, "rw")
        shutil.rmtree(namespace.path(disk / "filler"), ignore_errors=True)

    state = namespace.path(sandbox.state_dir)
    return SimpleNamespace(namespace=namespace, disk=disk, state=state, spoil=spoil, mend=mend)


def recorded(sandbox):
    lines = sandbox.run("log", "--json", check=True).stdout.splitlines()
    return [entry.get("target") for entry in map(json.loads, lines)]


def require_stale(wire, file):
    file.write_text("somebody else's")
    with fails("stale"):
        wire.call("write", path=file, content="mine")


@pytest.mark.parametrize("trouble", ["bytes", "inodes", "read-only"])
def test_a_first_start_needs_no_room(sandbox, own, trouble):
    host = sandbox.add_host("box", transport="ssh")
    own.spoil(trouble)
    wire = start_in(sandbox, own.namespace)
    wire.call("write", host="box", path="file", content="text")
    assert wire.call("read", host="box", path="file")["text"] == "text"
    assert wire.call("bash", command=f"cat {host.home}/file")["stdout"] == "text"
    assert len(recorded(sandbox)) == 2
    (check,) = (check for check in wire.call("doctor")["checks"] if not check["ok"])
    assert (check["name"], str(sandbox.state_dir) in check["detail"]) == ("state directory", True)


@pytest.mark.parametrize(
    ("trouble", "ending"),
    [("bytes", "stop_daemon"), ("inodes", "kill_daemon"), ("read-only", "kill_daemon")],
)
def test_nothing_is_forgotten_on_the_way_out_of_the_disk_and_back(sandbox, own, trouble, ending):
    before, during, removed = (sandbox.home / name for name in ("before", "during", "removed"))
    wire = start_in(sandbox, own.namespace)
    for file in before, during, removed:
        file.write_text("text")
    wire.call("read", path=before)
    wire.call("read", path=removed)
    wire.call("bash", command="echo 1")
    getattr(sandbox, ending)()
    own.spoil(trouble)

    wire = start_in(sandbox, own.namespace)
    require_stale(wire, before)
    wire.call("read", path=during)
    wire.call("remove", path=removed)
    wire.call("bash", command="echo 2")
    sandbox.kill_daemon()
    wire = start_in(sandbox, own.namespace)
    require_stale(wire, during)

    own.mend()
    wait_until(lambda: {p.suffix for p in sandbox.socket.parent.iterdir()} <= SOCKET_FILES)
    sandbox.kill_daemon()
    wire = start_in(sandbox, own.namespace)
    require_stale(wire, before)
    require_stale(wire, during)
    wire.call("write", path=removed, content="new")
    assert [target for target in recorded(sandbox) if "echo" in target] == ["echo 1", "echo 2"]
    assert "echo 2" in (own.state / "log/record.jsonl").read_text()


def test_a_fence_that_was_made_on_a_full_disk_outlives_the_daemon(sandbox, own):
    host = sandbox.add_host("box", delay=0)
    wire, file = start_in(sandbox, own.namespace), host.home / "file"
    wire.call("stat", host="box", path=".")
    own.spoil("bytes")
    host.relay.refuse()
    host.relay.drop_replies()
    wire.send("write", host="box", path=file, content="new")
    wait_until(file.exists)
    sandbox.kill_daemon()
    own.mend()
    (fence,) = start_in(sandbox, own.namespace).call("fences")["fences"]
    assert fence["paths"] == [str(file)]


def test_with_no_room_beside_the_socket_either_only_changes_wait(sandbox, own):
    own.namespace.mount_tmpfs(run := sandbox.root / "run", SMALL)
    own.spoil("bytes")
    own.namespace.fill(run)
    (file := sandbox.home / "file").write_text("text")

    def farhand(*arguments, **options):
        command = own.namespace.command(FARHAND, *arguments)
        return sandbox.execute(*command, env={"FARHAND_CLIENT": "me"}, **options)

    assert farhand("read", file, check=True).stdout == b"text"
    assert farhand("bash", "echo hello", check=True).stdout == b"hello\n"
    refusal = json.loads(farhand("write", "--json", file, input="new").stdout)["error"]
    assert refusal["code"] == "no_space"
    assert f"{sandbox.state_dir}: No space left on device" in refusal["message"]
    farhand("remove", "-r", own.disk / "filler", check=True)
    farhand("write", file, input="new", check=True)
    assert file.read_text() == "new"
    farhand("daemon", "--stop", check=True)


def test_machines_that_share_a_home_write_to_no_common_file(sandbox):
    machines = [sandbox.add_namespace() for _ in "12"]
    (file := sandbox.home / "file").write_text("text")
    for digit, machine in zip("12", machines, strict=True):
        machine.become("localhost", digit * 32)
        wire = start_in(sandbox, machine)
        wire.call("write", path=file, content=digit)  # not stale: the other machine read it
        wire.call("read", path=file)
        wire.call("bash", command=f"echo {digit} > file")
        file.write_text("changed")
        sandbox.stop_daemon()
    for pattern in "journal-*.sqlite", "daemon*.log", "log/record*.jsonl":
        assert len(list(sandbox.state_dir.glob(pattern))) == 2
    machines[0].become("renamed")
    require_stale(start_in(sandbox, machines[0]), file)
    assert [t for t in recorded(sandbox) if "echo" in t] == ["echo 1 > file", "echo 2 > file"]
