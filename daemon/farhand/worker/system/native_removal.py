"""Removing a tree of any depth, which `shutil.rmtree` cannot do.

Names are used relative to an open directory, so swapping a directory for a link meanwhile cannot
lead the removal elsewhere. Only one directory is open at a time.
"""

from __future__ import annotations

import errno
import os
from typing import NamedTuple

_OPEN_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class _Level(NamedTuple):
    name: str
    found: os.stat_result
    remaining: list[tuple[str, bool]]  # each name, and whether it is a directory


def remove_tree(path: str) -> None:
    fd, name = os.open(path, _OPEN_DIRECTORY), ""
    levels: list[_Level] = []
    try:
        levels.append(_list(fd, path))
        while len(levels) > 1 or levels[0].remaining:
            if levels[-1].remaining:
                name, is_directory = levels[-1].remaining.pop()
                if is_directory:
                    fd = _move(fd, name)
                    levels.append(_list(fd, name))
                else:
                    os.unlink(name, dir_fd=fd)
            else:
                name = levels.pop().name
                fd = _move(fd, "..")
                if not os.path.samestat(os.fstat(fd), levels[-1].found):
                    raise OSError(errno.ESTALE, "It was moved while it was being removed")
                os.rmdir(name, dir_fd=fd)
    except OSError as error:
        error.filename = os.path.join(path, *(level.name for level in levels[1:]), name)
        raise
    finally:
        os.close(fd)
    os.rmdir(path)


def _list(fd: int, name: str) -> _Level:
    with os.scandir(fd) as entries:
        names = [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries]
    return _Level(name, os.fstat(fd), names)


def _move(fd: int, name: str) -> int:
    """Open the directory of that name in `fd`, and close `fd`."""
    entered = os.open(name, _OPEN_DIRECTORY, dir_fd=fd)
    os.close(fd)
    return entered
