"""A simulated NFS, where only a descriptor that can write gets an exclusive lock."""

import fcntl
import os

import pytest

from farhand.worker.system import native_proc
from farhand.worker.system.native import NativeSystem
from tests.support import doctor, other_systems
from tests.support.remote import Remote
from tests.support.wire import fails


@pytest.fixture(scope="module")
def host(shared_sandbox):
    programs = other_systems.imitate(shared_sandbox, "NFS")
    return other_systems.add_host(shared_sandbox, "nfs", programs)


@pytest.fixture
def nfs(shared_sandbox, host):
    with Remote(shared_sandbox, "nfs", host) as remote:
        (remote.dir / "file").write_text("old\n")
        remote.wire.call("stat", path="file")
        yield remote


@pytest.mark.parametrize(
    ("locked", "method", "params"),
    [
        ("file", "write", {"path": "file", "content": "new\n"}),
        ("file", "remove", {"path": "file"}),
        ("file", "rename", {"path": "file", "to": "moved"}),
        (".farhand-tmp-lock", "write", {"path": "created", "content": "new\n"}),
        (".farhand-tmp-lock", "rename", {"path": "file", "to": "moved"}),
    ],
)
def test_a_change_waits_for_another_worker(nfs, locked, method, params):
    def state():
        return {path.name: path.read_text() for path in nfs.dir.glob("[!.]*")}

    with (nfs.dir / locked).open("a") as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        with fails("timeout"):
            nfs.wire.call(method, timeout=0.4, **params)
        assert state() == {"file": "old\n"}
    nfs.wire.call(method, **params)
    assert state() != {"file": "old\n"}
    assert set(os.listdir(nfs.dir)) == set(state())


def test_a_save_is_still_atomic_and_doctor_finds_the_locks_working(nfs):
    checks = doctor.parse(nfs.run("doctor", "--write", "--json"))
    assert doctor.failures(checks) == []
    assert {"replace", "locks"} <= checks.keys()


def test_a_directory_is_locked_against_other_machines_too(tmp_path, monkeypatch):
    """Linux's client grants a lock on a directory by itself, without asking the server."""
    monkeypatch.setattr(native_proc, "_network_devices", {})
    monkeypatch.setattr(os, "major", lambda _: 0)
    monkeypatch.setattr(native_proc, "mount_table", lambda: b"1 0 0:9 / / rw - nfs4 server:/ rw\n")
    with NativeSystem().open_directory(str(tmp_path)) as directory:
        with (tmp_path / ".farhand-tmp-lock").open("a") as other_machine:
            fcntl.flock(other_machine, fcntl.LOCK_EX)
            assert not directory.try_lock()
        assert directory.try_lock()
    assert os.listdir(tmp_path) == []
