"""macOS and FreeBSD as hosts, with Python and with only sh. Both are simulated."""

import os
import subprocess

import pytest

from tests.support import doctor, other_systems
from tests.support.programs import CHECKOUT
from tests.support.remote import Remote
from tests.support.wire import fails

KINDS = ["Darwin", "FreeBSD", "Darwin-sh", "FreeBSD-sh"]
with_python = pytest.mark.parametrize("bsd", KINDS[:2], indirect=True)
ACL = b"group:everyone:allow,inherited:read\n"


@pytest.fixture(scope="module")
def programs(shared_sandbox):
    return {name: other_systems.imitate(shared_sandbox, name) for name in KINDS[:2]}


@pytest.fixture(scope="module")
def hosts(shared_sandbox, programs):
    return {
        kind: other_systems.add_host(
            shared_sandbox, kind.lower(), programs[kind.removesuffix("-sh")], python="-" not in kind
        )
        for kind in KINDS
    }


@pytest.fixture(params=KINDS)
def bsd(request, shared_sandbox, hosts):
    with Remote(shared_sandbox, request.param, hosts[request.param]) as remote:
        (remote.dir / "file").write_text("old\n")
        yield remote


def attributes(path):
    return {name: os.getxattr(path, name) for name in os.listxattr(path)}


def save(remote):
    return remote.wire.call("write", path="file", content="newer\n")


def test_a_save_is_a_rename_that_keeps_attributes(bsd):
    file = bsd.dir / "file"
    wanted = {"user.x.com.apple.tags": b"\0red\xff\n", "user.x.two words": b"2"}
    for name, value in wanted.items():
        os.setxattr(file, name, value)
    file.chmod(0o751)
    with file.open() as reader:
        assert not save(bsd)["in_place"]
        assert reader.read() == "old\n"
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("newer\n", 0o751)
    assert attributes(file) == wanted


def test_an_acl_is_kept(bsd):
    os.setxattr(bsd.dir / "file", "user.acl", ACL)
    assert save(bsd)["in_place"] == bsd.kind.endswith("-sh")
    assert attributes(bsd.dir / "file") == {"user.acl": ACL}


@pytest.mark.parametrize("bsd", ["Darwin", "Darwin-sh"], indirect=True)
def test_an_attribute_that_only_macos_may_set_does_not_prevent_a_rename(bsd):
    os.setxattr(bsd.dir / "file", "user.x.com.apple.provenance", b"1")
    assert not save(bsd)["in_place"]


@pytest.mark.parametrize("bsd", ["Darwin"], indirect=True)
def test_an_acl_that_forbids_deleting_is_not_given_to_a_temporary_file(bsd):
    os.setxattr(bsd.dir / "file", "user.acl", b"group:ABCD:everyone:12:deny:delete\n")
    assert save(bsd)["in_place"]


@pytest.mark.parametrize("bsd", ["Darwin"], indirect=True)
def test_macos_flushes_the_file_and_its_directory_to_the_drive(bsd, programs):
    save(bsd)
    synced = set(map(int, (programs["Darwin"] / "synced").read_text().split()))
    assert synced >= {(bsd.dir / "file").stat().st_ino, bsd.dir.stat().st_ino}


def test_a_log_that_is_held_open_keeps_its_inode(bsd):
    with (bsd.dir / "file").open("a") as log:
        assert save(bsd)["in_place"]
        log.write("later\n")
    assert (bsd.dir / "file").read_text() == "newer\nlater\n"


@with_python
def test_a_writer_that_does_not_append_forbids_a_change_of_size(bsd):
    with (bsd.dir / "file").open("w"), fails("busy"):
        save(bsd)


@pytest.mark.parametrize("kernel", KINDS[:2])
def test_a_search_process_closes_its_descriptors_without_proc_or_a_limit(programs, kernel):
    script = (
        "from farhand.worker.search.scan_process import _close_all_but; import os\n"
        "os.dup2(1, 300); _close_all_but(1, 2); print(os.path.exists('/dev/fd/300'))"
    )
    env = {"PYTHONPATH": f"{CHECKOUT}/daemon:{CHECKOUT}/protocol"}
    python = programs[kernel] / "python"
    assert subprocess.check_output([python, "-c", script], env=env) == b"False\n"


def test_a_running_job_is_seen(bsd):
    assert bsd.run("job", "start", "--name", "sleeper", "sleep 100").returncode == 0
    assert b"running" in bsd.run("job", "ls").stdout
    assert bsd.run("job", "kill", "sleeper").returncode == 0


def test_doctor_tries_the_platform(bsd):
    checks = doctor.parse(bsd.run("doctor", "--write", "--json"))
    assert doctor.failures(checks) == []
    assert bsd.kind.removesuffix("-sh") in checks["offers"]["detail"]
    assert "atomic" in checks["replace"]["detail"]
    assert checks["attributes"]["detail"].endswith("owner, mode, extended attribute, ACL")
    assert os.listdir(bsd.dir) == ["file"]


@pytest.mark.parametrize("kernel", KINDS[:2])
def test_the_boot_id_is_the_same_with_python_and_with_sh(programs, kernel):
    env = {"PYTHONPATH": f"{CHECKOUT}/daemon:{CHECKOUT}/protocol"}
    env["PATH"] = f"{programs[kernel]}:{os.defpath}"
    python = "from farhand.worker.contract.files import own_boot_id; print(own_boot_id())"
    shell = f". {CHECKOUT}/daemon/farhand/daemon/sh_host/bsd.sh; fh_kernel={kernel}; fh_boot_id"
    for command in ["python", "-c", python], ["sh", "-c", shell]:
        said = subprocess.check_output(command, env=env, text=True)
        assert said.strip() == other_systems.BOOT_IDS[kernel]


def test_doctor_fails_where_a_save_is_not_atomic(sandbox):
    """Of another BSD's attributes nothing is known, so a rename could lose them."""
    programs = other_systems.imitate(sandbox, "NetBSD")
    with Remote(sandbox, "other", other_systems.add_host(sandbox, "other", programs)) as remote:
        checks = doctor.parse(remote.run("doctor", "--write", "--json"))
    assert doctor.failures(checks) == ["replace"]
