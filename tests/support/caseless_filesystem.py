"""A FUSE filesystem that keeps the case of names but ignores it. Arguments: BACKING MOUNTPOINT."""

import os
import sys
from unicodedata import normalize

import mfusepy

_STAT_FIELDS = ("mode", "ino", "nlink", "uid", "gid", "size")


def _fold(name):
    return normalize("NFD", name).casefold()


class Caseless(mfusepy.Operations):
    use_ns = True

    def __init__(self, backing):
        self._backing = backing

    def _real(self, path):
        real = self._backing
        for name in filter(None, path.split("/")):
            alike = (each for each in os.listdir(real) if _fold(each) == _fold(name))
            real = os.path.join(real, next(alike, name))
        return real

    def init_with_config(self, connection, config):
        config.use_ino = config.hard_remove = 1
        config.entry_timeout = config.attr_timeout = config.negative_timeout = 0

    def getattr(self, path, fh=None):
        found = os.fstat(fh) if path is None else os.lstat(self._real(path))
        times = {f"st_{name}": getattr(found, f"st_{name}_ns") for name in ("mtime", "ctime")}
        return {f"st_{name}": getattr(found, f"st_{name}") for name in _STAT_FIELDS} | times

    def readdir(self, path, fh):
        with os.scandir(self._real(path)) as entries:
            return [(entry.name, {"st_ino": entry.inode()}, 0) for entry in entries]

    def readlink(self, path):
        return os.readlink(self._real(path))

    def symlink(self, target, source):
        os.symlink(source, self._real(target))

    def mkdir(self, path, mode):
        os.mkdir(self._real(path), mode)

    def rmdir(self, path):
        os.rmdir(self._real(path))

    def unlink(self, path):
        os.unlink(self._real(path))

    def rename(self, old, new):
        """As on Linux's own such filesystems, a change of case alone does nothing."""
        os.rename(self._real(old), self._real(new))

    def chmod(self, path, mode):
        os.chmod(self._real(path), mode)

    def utimens(self, path, times=None):
        os.utime(self._real(path), ns=times)

    def truncate(self, path, length, fh=None):
        os.truncate(self._real(path), length)

    def open(self, path, flags):
        return os.open(self._real(path), flags)

    def create(self, path, mode, fi=None):
        return os.open(self._real(path), os.O_RDWR | os.O_CREAT, mode)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def release(self, path, fh):
        os.close(fh)


if __name__ == "__main__":
    mfusepy.FUSE(Caseless(sys.argv[1]), sys.argv[2], foreground=True, nothreads=True)
