"""What the history keeps and what it must not, on real hosts."""

import os
import stat

import pytest

from tests.support.connecting import configure
from tests.support.faults import Faults
from tests.support.history import reasons, store_in, stored_bytes
from tests.support.namespace import Account
from tests.support.policy import SECRET, attempt, plant, rule, set_policy
from tests.support.wire import WireError, fails

MB = 1 << 20


def test_settings_turn_it_off_for_a_path_or_a_host(sandbox):
    home, wire = plant(sandbox.home, {"a.pem": SECRET, "plain": "old"}), sandbox.connect()
    configure(sandbox, history="false")
    assert "off" in wire.call("write", path="~/plain", content="new")["not_kept"]
    assert not store_in(home).exists()
    with fails("invalid_request"):
        wire.call("undo", path="~/plain")
    (sandbox.config_dir / "config.toml").write_text('no_history = ["/*.pem"]')
    assert "off" in wire.call("write", path="~/a.pem", content=SECRET * 2)["not_kept"]
    wire.call("rename", path="~/a.pem", to="~/moved")
    assert SECRET.encode() not in stored_bytes(home)
    assert set(reasons(wire.call("undo", path="~/moved"))) == {"a.pem", "moved"}
    assert (home / "moved").read_text() == SECRET * 2


def test_the_policy_hides_old_contents_by_every_way_to_them(sandbox):
    home = plant(sandbox.home, {"vault/key": SECRET, "draft": SECRET, "open": "old\n"})
    wire = sandbox.connect()
    wire.defaults = {"cwd": home}
    secret = wire.call("write", path="vault/key", content=f"{SECRET}2")["change"]
    wire.call("write", path="draft", content=f"{SECRET}3")
    wire.call("rename", path="draft", to="vault/moved")
    wire.call("write", path="open", content="new\n")
    assert [m["path"] for m in wire.call("grep", pattern=f"{SECRET}3")["matches"]] == [
        "vault/moved"
    ]
    content = next(p for p in store_in(home).glob("1/contents/*") if SECRET in p.read_text())
    set_policy(sandbox, rule("deny", home / "vault"))
    for method, params in [
        ("diff", {}),
        ("diff", {"change": secret}),
        ("diff", {"path": "draft", "since": 0}),
        ("undo", {"since": 0, "dry_run": True}),
        ("read", {"path": content}),
        ("grep", {"pattern": SECRET[:7], "all": True}),
        ("copy", {"path": content, "to": "out"}),
    ]:
        told = str(attempt(wire, method, **params))
        assert SECRET not in told and "vault/" not in told, method
    assert not (home / "out").exists()
    refused = sandbox.run("undo", secret)
    assert (refused.returncode, refused.stderr.splitlines()[-1]) == (1, b"nothing was changed")
    assert wire.call("undo", since=0)["hidden"]
    assert [(home / name).read_text() for name in ("open", "vault/key")] == ["old\n", f"{SECRET}2"]


def test_a_worker_killed_at_any_step_leaves_a_history_that_fits_the_file(sandbox):
    faults, wire = Faults(sandbox), sandbox.connect()
    for step in range(1, 100):
        file = plant(sandbox.new_directory(), {"file": "0"}) / "file"
        wire.call("write", path=file, content="1")
        faults.arm(step)
        call = wire.send("write", path=file, content="2")
        with faults.stopped() as worker:
            worker.kill()
        wire.wait(call)
        wire.call("undo", path=file)
        assert file.read_text() == "1", worker.step
        wire.call("undo", path=file, since=0)
        assert file.read_text() == "0", worker.step
        if worker.step == "reply":
            break


@pytest.mark.root
def test_roots_old_content_is_roots_alone(sandbox):
    namespace = sandbox.add_namespace()
    file = plant(sandbox.new_directory(), {"guarded": SECRET}) / "guarded"
    os.chown(file, 7, 8)
    file.chmod(0o4750)
    host = sandbox.add_host("box", namespace=namespace, account=Account(sudo="nopasswd"))
    wire = sandbox.connect()
    wire.defaults = {"host": "box"}
    wire.call("remove", path=file, sudo=True)
    places = host.home, "/root/.local/state", "/var/tmp/farhand-worker-0"
    search = ["grep", "-rls", SECRET, *places]
    assert namespace.run(*search, check=False).stdout
    assert not namespace.run(*search, account=host.account, check=False).stdout
    with fails("not_found") as failure:
        wire.call("undo", path=file)
    assert "sudo" in failure.fields["message"]
    wire.call("undo", path=file, sudo=True)
    found = file.stat()
    assert (found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)) == (7, 8, 0o4750)
    assert file.read_text() == SECRET


@pytest.mark.root
def test_nothing_but_the_name_leaves_a_filesystem_in_memory(sandbox):
    host = sandbox.add_host("box", account=Account())
    wire = sandbox.connect()
    for content in (SECRET, "other"):
        done = wire.call("write", host="box", path="/dev/shm/token", content=content)
        assert "memory" in done["not_kept"]
    assert "memory" in reasons(wire.call("diff", host="box", path="/dev/shm"))["token"]
    assert list(store_in(host.home).glob("1/contents/*")) == []
    assert done["version"].encode() not in stored_bytes(host.home)


@pytest.mark.root
def test_the_history_gives_its_room_to_a_write(sandbox):
    """The home is an overlay on a small tmpfs, so it is small and yet passes for a disk."""
    namespace, account = sandbox.add_namespace(), Account()
    namespace.add_account(account)
    namespace.mount_tmpfs("/run/disk", "size=8m,mode=755")
    namespace.run("install", "-d", "-o", account.name, "/run/disk/upper", "/run/disk/work")
    layers = f"lowerdir={account.home},upperdir=/run/disk/upper,workdir=/run/disk/work,xino=on"
    namespace.run("mount", "-n", "-t", "overlay", "-o", layers, "overlay", account.home)
    sandbox.add_host("box", namespace=namespace, account=account)
    wire = sandbox.connect()
    wire.defaults = {"host": "box"}
    for _ in range(30):  # far more than the disk holds
        wire.call("write", path="small", content=os.urandom(MB // 2))
    assert len(stored_bytes(namespace.path(account.home))) > 4 * MB
    wire.call("write", path="inline", content=bytes(2 * MB))
    wire.call("write", path="uploaded", content=bytes(4 * MB))
    with pytest.raises(WireError, match="space"):
        wire.call("write", path="impossible", content=bytes(2 * MB))
    wire.call("write", path="filler", content=bytes(MB))
    assert "nearly full" in wire.call("write", path="small", content="x")["not_kept"]
    assert "expired_until" in wire.call("diff")


@pytest.mark.root
def test_machines_that_share_a_home_share_the_changes_in_it_alone(sandbox):
    home, wire = sandbox.new_directory(), sandbox.connect()
    for name in "ab":
        namespace = sandbox.add_namespace()
        namespace.become(name, name * 32)
        sandbox.add_host(name, namespace=namespace, account=Account(home=home, uid=4321))
    wire.call("write", host="a", path="shared", content="new")
    (outside := sandbox.new_directory()).chmod(0o777)
    wire.call("write", host="a", path=outside / "own", content="new")
    assert [wire.call("diff", host=name, path=outside)["count"] for name in "ab"] == [1, 0]
    wire.call("undo", host="b", path="shared")
    assert not (home / "shared").exists()
