"""A host whose core utilities are uutils'."""

import errno
import random

import pytest

from farhand.daemon.sh_host.replies import error_from
from tests.support.other_systems import link_uutils
from tests.support.programs import SYSTEM_PATH
from tests.support.remote import Remote

uutils = pytest.mark.parametrize("host", ["uutils"], indirect=True)


@uutils
def test_pieces_land_where_they_belong_in_any_order(system, work):
    draw = random.Random(1)
    pieces = [draw.randbytes(70_001) for _ in range(4)]
    with system.create(f"{work}/file", 0o600) as file:
        for index in 3, 1, 0, 2:
            file.write(index * 70_001, pieces[index])
        assert file.extend(15) == 4 * 70_001
        assert file.read(70_001, 70_003) == pieces[1] + pieces[2][:2]
    assert (work / "file").read_bytes() == b"".join(pieces) + bytes(15)


@uutils
@pytest.mark.root
def test_mounts_and_a_full_disk_are_reported(host, work):
    (work / "small").mkdir()
    for name in "file", "origin", "a mount":
        (work / name).write_text(name)
    script = 'mount -t tmpfs -o size=64k x small; mount --bind origin "a mount"; exec "$0"'
    system = host.connect(wrapper=["unshare", "--mount", "sh", "-ec", script])
    with system.create(f"{work}/small/file", 0o600) as file:
        for action, number in [
            (lambda: system.rename(f"{work}/file", f"{work}/a mount"), errno.EBUSY),
            (lambda: system.rename(f"{work}/file", f"{work}/small/moved"), errno.EXDEV),
            (lambda: file.extend(100_000), errno.ENOSPC),
            (lambda: file.write(0, b"x" * 100_000), errno.ENOSPC),
            (lambda: file.write(60_000, b"x" * 20_000), errno.ENOSPC),  # dd exits with 0
        ]:
            with pytest.raises(OSError) as caught:
                action()
            assert caught.value.errno == number
    assert (work / "origin").read_text() == "origin"


def test_the_error_number_after_a_reason_is_passed_over():
    said = b"stat: cannot stat 'x': No such file or directory (os error 2)"
    assert error_from(said, "x").errno == errno.ENOENT


def test_files_are_created_edited_and_copied(sandbox):
    link_uutils(programs := sandbox.new_directory())
    host = sandbox.add_host("box", python="none", sshd_env={"PATH": f"{programs}:{SYSTEM_PATH}"})
    large = sandbox.new_directory() / "large"
    large.write_bytes(random.Random(0).randbytes(3 << 20))
    with Remote(sandbox, "uutils", host) as remote:
        remote.wire.call("write", path="new/file", content="one\n")
        assert remote.run("edit", "new/file", "--old=one", "--new=three").stderr == b""
        assert (remote.dir / "new/file").read_text() == "three\n"
        assert remote.run("cp", f"local:{large}", f"box:{remote.dir}/large").returncode == 0
        assert (remote.dir / "large").read_bytes() == large.read_bytes()
        assert remote.run("bash", "echo hello").stdout == b"hello\n"
