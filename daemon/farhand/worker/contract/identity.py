"""Which machine this is, so that each of those that share a home keeps files of its own.

A machine is known by its id, which outlasts a change of its name. But clones and containers can
have the same id, or none. So the directory `machines` has a link for each machine, which notes the
name and the boot that it last had. Where the home may be shared, a machine that matches neither is
taken for a new one.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple, Protocol

_ID_FILES = ("/etc/machine-id", "/var/lib/dbus/machine-id", "/etc/hostid")  # the last is FreeBSD's
_ID = r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_FIRST_PID_NAMESPACE = "pid:[4026531836]"  # Linux gives it this fixed number
_LOCAL_FILESYSTEMS = re.compile(
    r"ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|jfs|reiserfs|ecryptfs|overlay|ubifs|jffs2|tmpfs|rootfs"
)


class Host(Protocol):
    """The few of a worker's primitives that are needed here."""

    native: bool
    hostname: str
    boot_id: str

    def read_file(self, path: str, limit: int) -> bytes: ...
    def readlink(self, path: str) -> str: ...
    def resolve(self, path: str) -> str: ...
    def entries(self, directory: str) -> Sequence[tuple[str, object]]: ...
    def make_directories(self, path: str, mode: int) -> None: ...
    def symlink(self, target: str, path: str) -> None: ...
    def rename(self, source: str, destination: str) -> None: ...
    def mount_table(self) -> bytes: ...


class Run(Protocol):
    def __call__(self, *argv: str) -> bytes:
        """What a program prints. Raises OSError if it cannot be run."""


class Sighting(NamedTuple):
    """A machine as it last found itself."""

    hostname: str
    boot: str
    shares_home: bool


class Identity:
    def __init__(self, host: Host, run: Run, state_directory: str) -> None:
        self._host = host
        self._run = run
        self._state = state_directory
        self._register = f"{state_directory}/machines"

    def machine_id(self) -> tuple[str, bool]:
        """The id, or "" if there is none, and whether it is the hardware's, which no clone has."""
        for path in _ID_FILES:
            with suppress(OSError):
                if found := _id_in(self._host.read_file(path, 100)):
                    return found, False
        if self._host.native and sys.platform in ("linux", "darwin"):
            found = _gethostuuid() if sys.platform == "darwin" else ""
            return found, bool(found)
        with suppress(OSError):  # a Mac without Python shows the same id as gethostuuid
            listing = self._run("/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice")
            if found := _id_in(listing.partition(b'"IOPlatformUUID"')[2]):
                return found, True
        with suppress(OSError):
            return _id_in(self._run("/sbin/sysctl", "-n", "kern.hostuuid")), False
        return "", False

    def key(self) -> str:
        """This machine's part of a file name. It is a hash, since the id is confidential."""
        machine_id, unique = self.machine_id()
        plain, name, boot = _hash(machine_id), self._host.hostname, self._boot()
        alike = self.sightings(plain)
        # A container can be given its host's id, name and home, but not its host's processes.
        contained = _is_contained(boot)
        namesakes = {key: seen for key, seen in alike.items() if seen.hostname == name}
        same = [key for key, seen in namesakes.items() if _is_contained(seen.boot) == contained]
        same += [key for key, seen in alike.items() if boot and seen.boot == boot]
        if same and alike[same[0]][:2] == (name, boot):
            return same[0]
        shared = self.home_may_be_shared()
        if same:
            key = same[0]
        elif plain in alike and not unique and (shared or alike[plain].shares_home):
            key = f"{plain}-{_hash(name + ' contained' * contained)[:8]}"
        else:
            key = plain
        with suppress(OSError):  # without room for the link, the same key is chosen next time
            self._host.make_directories(self._register, 0o700)
            staged = f"{self._register}/.{os.urandom(4).hex()}"
            self._host.symlink(f"{int(shared)},{boot},{name}", staged)
            self._host.rename(staged, f"{self._register}/{key}")
        return key

    def sightings(self, prefix: str = "") -> dict[str, Sighting]:
        """The machines that have used this home, by their keys."""
        found = {}
        with suppress(OSError):
            for key in sorted(key for key, _ in self._host.entries(self._register)):
                if key.startswith(prefix) and not key.startswith("."):
                    with suppress(OSError, ValueError):
                        link = self._host.readlink(f"{self._register}/{key}")
                        shared, boot, name = link.split(",", 2)
                        found[key] = Sighting(name, boot, shared == "1")
        return found

    def home_may_be_shared(self) -> bool:
        """False only for a disk of this machine's own, which it does not serve over NFS."""
        try:
            if table := self._host.mount_table():
                return may_be_shared(os.fsdecode(table), self._host.resolve(self._state))
            # On macOS and the BSDs, -l leaves only the heading if the filesystem is not local.
            return len(self._run("/bin/df", "-l", self._state).splitlines()) < 2
        except OSError:
            return True

    def _boot(self) -> str:
        """Containers have the boot id of the machine that they run on, but pids of their own."""
        with suppress(OSError):
            return self._host.boot_id + self._host.readlink("/proc/self/ns/pid")
        return self._host.boot_id


def may_be_shared(mount_table: str, real: str) -> bool:
    """Judge a resolved path by the lines of Linux's mountinfo."""
    escaped = re.sub(r"[ \t\n\\]", lambda match: f"\\{ord(match[0]):03o}", real) + "/"
    deepest, shared = "", True
    for line in mount_table.split("\n"):
        mount, _, filesystem = line.partition(" - ")
        if len(fields := mount.split(" ")) < 5:
            continue
        root, point, kind = fields[3], fields[4].rstrip("/") + "/", filesystem.partition(" ")[0]
        if kind == "nfsd":
            return True
        if escaped.startswith(point) and len(point) >= len(deepest):
            # A directory that is bound here, as a container's volume is, can be bound elsewhere.
            whole = "/" in (root, point) or f"subvol={root}" in re.split("[ ,]", filesystem)
            deepest, shared = point, not (whole and _LOCAL_FILESYSTEMS.fullmatch(kind))
    return shared


def _is_contained(boot: str) -> bool:
    return "pid:[" in boot and not boot.endswith(_FIRST_PID_NAMESPACE)


def _id_in(text: bytes) -> str:
    """An image may hold `uninitialized` or nothing, and a FreeBSD jail's id is all zeros."""
    match = re.search(_ID, text.decode("latin-1").lower())
    digits = match[0].replace("-", "") if match else ""
    return digits if digits.strip("0") else ""


def _gethostuuid() -> str:
    import ctypes

    uuid, five_seconds = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(5, 0)
    return "" if ctypes.CDLL(None).gethostuuid(uuid, five_seconds) else uuid.raw.hex()


def _hash(text: str) -> str:
    return sha256(b"farhand " + os.fsencode(text)).hexdigest()[:16]
