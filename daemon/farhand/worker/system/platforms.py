"""The system calls that differ between Linux, macOS and the BSDs.

macOS follows Apple's sys/xattr.h, sys/attr.h, sys/proc_info.h and fcntl(2). FreeBSD follows its
extattr(2), sys/acl.h and the source of fuser(1). Both are tested only against a simulation.
"""

from __future__ import annotations

import errno
import fcntl
import os
import re
import stat
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from .primitives import Descriptor

UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL)


class Platform:
    """A system of which nothing is known. A file is given as a descriptor."""

    descriptor_directory: str | None = None  # which lists all that this process has open
    _ignored_attributes: tuple[str, ...] = ()

    def sync(self, fd: int) -> None:
        os.fsync(fd)

    def copy_attributes(self, source: int, target: int) -> None:
        """Make the target's extended attributes and ACL those of the source, or raise OSError."""
        wanted, inherited = self._attributes(source), self._attributes(target)
        for name in inherited.keys() - wanted.keys():
            self._remove_attribute(target, name)
        for name, value in wanted.items() - inherited.items():
            self._set_attribute(target, name, value)

    def acl(self, fd: int) -> bytes:
        """The ACL as text, where it is not one of the extended attributes."""
        return b""

    def stored_name(self, path: str) -> str | None:
        """The last name as its directory spells it, if the system tells without a listing."""
        return None

    def descriptors(self, fd: int, path: str) -> list[Descriptor]:
        """Every descriptor but `fd` that has the same file open."""
        return []

    def writers(self, fd: int, path: str) -> list[Descriptor]:
        return [descriptor for descriptor in self.descriptors(fd, path) if descriptor.writes]

    def _attributes(self, fd: int) -> dict[str, bytes]:
        try:
            names = self._attribute_names(fd)
        except OSError as error:
            if error.errno in UNSUPPORTED:
                return {}
            raise
        return {n: self._attribute(fd, n) for n in names if n not in self._ignored_attributes}

    def _attribute_names(self, fd: int) -> list[str]:
        raise OSError("Attributes cannot be examined on this system")

    def _attribute(self, fd: int, name: str) -> bytes:
        raise NotImplementedError

    def _set_attribute(self, fd: int, name: str, value: bytes) -> None:
        raise NotImplementedError

    def _remove_attribute(self, fd: int, name: str) -> None:
        raise NotImplementedError


class Linux(Platform):
    descriptor_directory = "/proc/self/fd"
    # The kernel derives these from the content, so a changed file must not inherit them.
    _ignored_attributes = ("security.ima", "security.evm")

    def descriptors(self, fd: int, path: str) -> list[Descriptor]:
        from . import native_proc

        return native_proc.descriptors(fd, path)

    def writers(self, fd: int, path: str) -> list[Descriptor]:
        from . import native_proc

        return native_proc.writers(fd, path)

    def _attribute_names(self, fd: int) -> list[str]:
        return os.listxattr(fd)

    def _attribute(self, fd: int, name: str) -> bytes:
        return os.getxattr(fd, name)

    def _set_attribute(self, fd: int, name: str, value: bytes) -> None:
        os.setxattr(fd, name, value)

    def _remove_attribute(self, fd: int, name: str) -> None:
        os.removexattr(fd, name)


class _Bsd(Platform):
    """Python does not wrap these systems' calls for attributes, so they go through ctypes."""

    @cached_property
    def _ctypes(self) -> Any:
        try:
            import ctypes
        except ImportError as error:
            raise OSError("This Python was built without ctypes") from error
        return ctypes

    @cached_property
    def _libc(self) -> Any:
        libc = self._ctypes.CDLL(None, use_errno=True)
        libc.acl_get_fd.restype = libc.acl_init.restype = self._ctypes.c_void_p
        libc.acl_to_text.restype = self._ctypes.c_void_p
        return libc

    def _call(self, function: str, *arguments: object) -> int:
        result: int | None = getattr(self._libc, function)(*arguments)
        if result is None or result == -1:
            number = self._ctypes.get_errno()
            raise OSError(number, os.strerror(number))
        return result

    def _size(self, number: int) -> object:
        """A plain number would be passed as a C int, which is narrower."""
        return self._ctypes.c_size_t(number)

    def _fetch(self, function: str, before: tuple[object, ...], *after: object) -> bytes:
        """For a call that takes a buffer and its size, and without one tells the size needed."""
        size = self._call(function, *before, None, self._size(0), *after)
        if not size:
            return b""
        buffer = self._ctypes.create_string_buffer(size)
        size = self._call(function, *before, buffer, self._size(size), *after)
        return bytes(buffer.raw[:size])

    @contextmanager
    def _allocated(self, function: str, *arguments: object) -> Iterator[object]:
        pointer = self._ctypes.c_void_p(self._call(function, *arguments))
        try:
            yield pointer
        finally:
            self._libc.acl_free(pointer)

    def acl(self, fd: int) -> bytes:
        try:
            with self._allocated("acl_get_fd", fd) as acl:  # noqa: SIM117 (for Python 3.8)
                with self._allocated("acl_to_text", acl, None) as pointer:
                    text: bytes = self._ctypes.string_at(pointer)
        except OSError as error:
            if error.errno in (errno.ENOENT, *UNSUPPORTED):
                return b""
            raise
        return text.replace(b"!#acl 1\n", b"")  # macOS's heading, which an empty ACL has too

    def copy_attributes(self, source: int, target: int) -> None:
        # macOS's fcopyfile would not do: it drops the entries that an ACL once inherited.
        wanted = self.acl(source)
        if re.search(rb":deny[^:\n]*:[^\n]*\bdelete\b", wanted):
            raise PermissionError("With this ACL, the copy could be neither renamed nor removed")
        super().copy_attributes(source, target)
        if flags := getattr(os.fstat(source), "st_flags", 0) & (stat.UF_HIDDEN | stat.UF_NODUMP):
            self._call("fchflags", target, self._size(flags))
        if wanted != self.acl(target):
            making = ("acl_get_fd", source) if wanted else ("acl_init", 0)
            with self._allocated(*making) as acl:
                self._call("acl_set_fd", target, acl)


class MacOS(_Bsd):
    descriptor_directory = "/dev/fd"
    # The system gives these out itself, and refuses to have them set or removed.
    _ignored_attributes = ("com.apple.provenance", "com.apple.macl")

    _F_FULLFSYNC = 51
    _FSOPT_NOFOLLOW = _ATTR_CMN_NAME = 1
    _PROC_ALL_PIDS = _PROC_PIDLISTFDS = _PROC_PIDFDVNODEINFO = _PROX_FDTYPE_VNODE = 1
    _FREAD, _FWRITE, _FAPPEND = 1, 2, 8
    # Of struct vnode_fdinfo: fi_openflags, fi_offset, vst_dev and vst_ino.
    _VNODE_FDINFO = struct.Struct("=I4xq8xI4xQ136x")

    def sync(self, fd: int) -> None:
        """Here fsync leaves the data in the drive's cache. Not every filesystem can do more."""
        try:
            fcntl.fcntl(fd, self._F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTTY, *UNSUPPORTED):
                raise
            os.fsync(fd)

    def stored_name(self, path: str) -> str | None:
        wanted = struct.pack("=HH5I", 5, 0, self._ATTR_CMN_NAME, 0, 0, 0, 0)  # struct attrlist
        with suppress(OSError):
            reply = self._ctypes.create_string_buffer(1024)
            size, options = self._size(len(reply)), self._size(self._FSOPT_NOFOLLOW)
            self._call("getattrlist", os.fsencode(path), wanted, reply, size, options)
            # The reply's length comes first. The name's offset counts from the end of that.
            (offset,) = struct.unpack_from("=i", reply, 4)
            return os.fsdecode(reply.raw[4 + offset :].partition(b"\0")[0])
        return None

    def descriptors(self, fd: int, path: str) -> list[Descriptor]:
        ours, found = os.fstat(fd), []
        info = self._ctypes.create_string_buffer(self._VNODE_FDINFO.size)
        for pid, number in self._open_files():
            size = self._libc.proc_pidfdinfo(
                pid, number, self._PROC_PIDFDVNODEINFO, info, len(info)
            )
            flags, position, device, inode = self._VNODE_FDINFO.unpack(info)
            same = (device, inode) == (ours.st_dev & 0xFFFFFFFF, ours.st_ino)
            if size == len(info) and same and (pid, number) != (os.getpid(), fd):
                reads, writes, appends = (
                    bool(flags & flag) for flag in (self._FREAD, self._FWRITE, self._FAPPEND)
                )
                found.append(Descriptor(pid, reads, writes, appends, position))
        return found

    def _open_files(self) -> Iterator[tuple[int, int]]:
        """Each pid and descriptor. A process that is gone, or somebody else's, lists nothing."""
        pids = self._fetch("proc_listpids", (self._PROC_ALL_PIDS, 0))
        for (pid,) in struct.iter_unpack("=i", pids):
            with suppress(OSError):
                table = self._fetch("proc_pidinfo", (pid, self._PROC_PIDLISTFDS, self._size(0)))
                for number, kind in struct.iter_unpack("=iI", table):
                    if kind == self._PROX_FDTYPE_VNODE:
                        yield pid, number

    def _attribute_names(self, fd: int) -> list[str]:
        return os.fsdecode(self._fetch("flistxattr", (fd,), 0)).split("\0")[:-1]

    def _attribute(self, fd: int, name: str) -> bytes:
        return self._fetch("fgetxattr", (fd, os.fsencode(name)), 0, 0)

    def _set_attribute(self, fd: int, name: str, value: bytes) -> None:
        self._call("fsetxattr", fd, os.fsencode(name), value, self._size(len(value)), 0, 0)

    def _remove_attribute(self, fd: int, name: str) -> None:
        self._call("fremovexattr", fd, os.fsencode(name), 0)


class FreeBSD(_Bsd):
    """An attribute's name here starts with the number of its namespace."""

    _USER, _SYSTEM = 1, 2
    _ignored_attributes = ("2posix1e.acl_access", "2nfs4.acl")  # where UFS keeps the ACL

    def descriptors(self, fd: int, path: str) -> list[Descriptor]:
        """fuser does not tell a descriptor's position, or whether a writer also reads."""
        try:
            said = subprocess.run(
                ["fuser", "-f", path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            ).stdout
        except OSError:
            return []
        return [
            Descriptor(int(pid), b"w" not in flags, b"w" in flags, b"a" in flags, 0)
            for pid, flags in re.findall(rb" (\d+)([a-z]*)", said.rpartition(b":")[2])
            if int(pid) != os.getpid()
        ]

    def _attribute_names(self, fd: int) -> list[str]:
        names = []
        for space in (self._USER,) if os.geteuid() else (self._USER, self._SYSTEM):
            listing = self._fetch("extattr_list_fd", (fd, space))
            while listing:  # each name follows one byte that gives its length
                end = 1 + listing[0]
                names.append(f"{space}{os.fsdecode(listing[1:end])}")
                listing = listing[end:]
        return names

    def _attribute(self, fd: int, name: str) -> bytes:
        return self._fetch("extattr_get_fd", (fd, int(name[0]), os.fsencode(name[1:])))

    def _set_attribute(self, fd: int, name: str, value: bytes) -> None:
        size = self._size(len(value))
        self._call("extattr_set_fd", fd, int(name[0]), os.fsencode(name[1:]), value, size)

    def _remove_attribute(self, fd: int, name: str) -> None:
        self._call("extattr_delete_fd", fd, int(name[0]), os.fsencode(name[1:]))


PLATFORM = {"Linux": Linux, "Darwin": MacOS, "FreeBSD": FreeBSD}.get(os.uname().sysname, Platform)()
