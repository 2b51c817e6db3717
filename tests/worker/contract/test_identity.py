"""Telling machines apart. Other platforms, reboots and NFS are imposed on a real directory."""

import ctypes
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farhand.worker.contract.identity import Identity, may_be_shared
from farhand.worker.system.native import NativeSystem

ID, UUID = "ab" * 16, "ABABABAB-ABAB-ABAB-ABAB-ABABABABABAB"
ROOT = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
LOCAL, NFS = ROOT, "1 0 0:9 / / rw - nfs4 server:/home rw\n"


class Imposed(NativeSystem):
    def __init__(self, files, name, boot, mounts, native):
        super().__init__()
        self.files, self.hostname, self.boot_id = files, name, boot
        self.mounts, self.native = mounts, native

    def read_file(self, path, limit):
        if path not in self.files:
            raise FileNotFoundError(path)
        return self.files[path].encode()

    def mount_table(self):
        return self.mounts.encode()


def identity(state, files, *, name="a", boot="1", mounts=LOCAL, programs=None):
    def run(program, *_):
        if program not in programs:
            raise FileNotFoundError(program)
        return programs[program].encode()

    return Identity(Imposed(files, name, boot, mounts, programs is None), run, str(state))


@pytest.mark.parametrize(
    ("files", "programs", "expected"),
    [
        ({"/etc/machine-id": f"{ID}\n"}, None, (ID, False)),
        ({"/etc/machine-id": "uninitialized\n", "/var/lib/dbus/machine-id": ID}, None, (ID, False)),
        ({"/etc/machine-id": "", "/etc/hostid": "\x01\x02\x03\x04"}, None, ("", False)),
        ({"/etc/hostid": f"{UUID.lower()}\n"}, {}, (ID, False)),
        ({}, {"/sbin/sysctl": f"{UUID}\n"}, (ID, False)),
        ({}, {"/sbin/sysctl": "00000000-0000-0000-0000-000000000000\n"}, ("", False)),
        ({}, {"/usr/sbin/ioreg": f'"x" = <{"1" * 40}>\n"IOPlatformUUID" = "{UUID}"'}, (ID, True)),
    ],
)
def test_each_platform_gives_its_id(tmp_path, files, programs, expected):
    assert identity(tmp_path, files, programs=programs).machine_id() == expected


def test_a_mac_is_known_by_its_hardware_even_on_a_shared_home(tmp_path, monkeypatch):
    def gethostuuid(uuid, wait):
        uuid.raw = bytes.fromhex(ID)
        return 0

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(gethostuuid=gethostuuid))
    first, second = (identity(tmp_path, {}, name=n, boot=n, mounts=NFS) for n in "ab")
    assert first.machine_id() == (ID, True)
    assert first.key() == second.key()


@pytest.mark.parametrize("files", [{"/etc/machine-id": ID}, {}], ids=["cloned", "missing"])
def test_machines_with_one_id_are_told_apart_only_where_they_can_share_a_home(tmp_path, files):
    def key(home, name, boot):
        mounts = {"own": LOCAL, "shared": NFS}[home]
        return identity(tmp_path / home, files, name=name, boot=boot, mounts=mounts).key()

    assert key("own", "a", "1") == key("own", "renamed", "rebooted")
    first, clone = key("shared", "a", "1"), key("shared", "b", "2")
    assert first != clone
    assert (key("shared", "a", "3"), key("shared", "b", "4")) == (first, clone)
    assert (key("shared", "c", "3"), key("shared", "d", "4")) == (first, clone)
    assert ID not in first


@pytest.mark.parametrize(
    ("mount", "shared"),
    [
        ("/ /home rw - xfs /dev/sdb rw", False),
        ("/@home /home rw - btrfs /dev/sdb rw,subvol=/@home", False),
        ("/ /home/m rw - nfs s:/m rw", False),
        ("/ /home rw shared:1 - nfs4 s:/home rw", True),
        ("/ /home/me\\040too rw - lustre s:/home rw", True),
        ("/var/lib/docker/volumes/v/_data /home rw - ext4 /dev/sda1 rw", True),
        ("/ /proc/fs/nfsd rw - nfsd nfsd rw", True),
    ],
)
def test_the_mount_table_shows_whether_a_home_may_be_shared(mount, shared):
    assert may_be_shared(f"{ROOT}2 1 0:5 {mount}\n", "/home/me too/.local") == shared


@given(st.lists(st.sampled_from(["/", " ", " - ", "\n", "1", "/home", "nfs", "\\"])).map("".join))
def test_a_table_that_shows_no_local_disk_counts_as_shared(table):
    assert may_be_shared(table, "/home")


@pytest.mark.parametrize("order", [1, -1])
def test_a_container_with_the_id_name_and_home_of_its_host_is_not_that_host(
    tmp_path, monkeypatch, order
):
    def key(boot):
        monkeypatch.setattr(Identity, "_boot", lambda _: boot)
        return identity(tmp_path, {"/etc/machine-id": ID}, mounts=NFS).key()

    host, container = "pid:[4026531836]", "pid:[4026532999]"
    keys = {namespace: key(f"1{namespace}") for namespace in [host, container][::order]}
    assert keys[host] != keys[container]
    assert (key(f"2{host}"), key("2pid:[4026532123]")) == (keys[host], keys[container])
