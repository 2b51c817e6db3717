"""What Linux shows of other processes: the files that they have open, and their mounts."""

from __future__ import annotations

import fcntl
import os
import re
import signal
import time
from contextlib import suppress
from threading import Lock

from .mounts import mount_holding
from .primitives import Descriptor, descriptor_of

# These refuse a lease unless their server has delegated the file, whoever has it open.
_NETWORK_FILESYSTEMS = (b"nfs", b"nfs4", b"cifs", b"smb3")
_UNSEEN_WRITER = Descriptor(None, reads=False, writes=True, appends=True, position=0)
_FDINFO = re.compile(rb"pos:\s*(\d+)\sflags:\s*([0-7]+)")
_FIRST_FIELD_BYTES = 32
_NEWEST_PROCESSES = 16
_REMEMBERED_SECONDS = 60
_network_devices: dict[int, tuple[float, bool]] = {}  # with the time at which each answer expires


def writers(fd: int, path: str) -> list[Descriptor]:
    """Who else has this file open for writing."""
    leased = _try_lease(fd)
    if leased:
        return []
    seen = [descriptor for descriptor in descriptors(fd, path) if descriptor.writes]
    if seen or leased is None or _try_lease(fd):
        return seen
    return [] if is_on_network(path, os.fstat(fd).st_dev) else [_UNSEEN_WRITER]


def is_on_network(path: str, device: int) -> bool:
    """A network filesystem has no block device, which spares most files the mount table."""
    if os.major(device):
        return False
    expires, answer = _network_devices.get(device, (0.0, False))
    if time.monotonic() > expires:
        mount = mount_holding(mount_table(), path)
        answer = mount is not None and mount.filesystem in _NETWORK_FILESYSTEMS
        _network_devices[device] = time.monotonic() + _REMEMBERED_SECONDS, answer
    return answer


def _try_lease(fd: int) -> bool | None:
    """Linux grants a read lease only if nobody has the file open for writing.

    None if it will not say: to anyone but the owner and root, or on a filesystem without leases.
    """
    if fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_RDWR:  # as for a lock on NFS; it would count itself
        return None
    try:
        # A program that opens the file meanwhile has us sent a signal. The usual one is fatal.
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def descriptors(fd: int, path: str) -> list[Descriptor]:
    """Every descriptor but `fd` that has the same file open under the same last name."""
    ours, name, found = os.fstat(fd), f"/{os.path.basename(path)}", []
    for pid in _processes():
        for number in _names(f"/proc/{pid}/fd"):
            link = f"/proc/{pid}/fd/{number}"
            with suppress(OSError):
                # The name is compared first, since a stat of a file on a dead mount would hang.
                if not os.readlink(link).endswith(name) or (int(pid), int(number)) == (
                    os.getpid(),
                    fd,
                ):
                    continue
                fields = _FDINFO.match(_read(f"/proc/{pid}/fdinfo/{number}"))
                if fields and os.path.samestat(os.stat(link), ours):
                    found.append(descriptor_of(int(pid), int(fields[2], 8), int(fields[1])))
    return found


def mount_table() -> bytes:
    return _read("/proc/self/mountinfo")


class MountNamespaces:
    """Reads one process's mount table for each namespace, however many processes there are.

    A namespace is known by the id of its first mount, which anyone may read, unlike /proc/PID/ns.
    Which one a process is in is remembered for a while. The newest processes are always asked
    again, because a process that changes its namespace does so as it starts.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._known: dict[str, bytes] = {}  # by pid, oldest first
        self._expires = 0.0

    def tables(self) -> list[bytes]:
        with self._lock:
            self._refresh()
            tables: dict[bytes, bytes] = {}
            for pid, namespace in self._known.items():
                if namespace and namespace not in tables:
                    table = _read(f"/proc/{pid}/mountinfo")
                    tables[_first_field(table)] = table
            return list(tables.values())

    def _refresh(self) -> None:
        if time.monotonic() > self._expires:
            self._known, self._expires = {}, time.monotonic() + _REMEMBERED_SECONDS
        pids = dict.fromkeys(_processes())
        alive = [(pid, namespace) for pid, namespace in self._known.items() if pid in pids]
        self._known = dict(alive[:-_NEWEST_PROCESSES])
        newest = [pid for pid, _ in alive[-_NEWEST_PROCESSES:]]
        for pid in (*newest, *pids):
            if pid not in self._known:
                start = _read(f"/proc/{pid}/mountinfo", _FIRST_FIELD_BYTES)
                self._known[pid] = _first_field(start)


NAMESPACES = MountNamespaces()


def _first_field(table: bytes) -> bytes:
    return table.partition(b" ")[0]


def _processes() -> list[str]:
    return [name for name in _names("/proc") if name.isdigit()]


def _names(directory: str) -> list[str]:
    """Nothing for a process that has gone, or that belongs to somebody else."""
    try:
        return os.listdir(directory)
    except OSError:
        return []


def _read(path: str, size: int = -1) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(size)
    except OSError:
        return b""
