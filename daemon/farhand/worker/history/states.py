"""What is at a path at one moment, and whether two such states are the same."""

from __future__ import annotations

import errno
import os
import stat
from typing import NamedTuple

from farhand.worker.system.primitives import Stat, System, kind_of
from farhand.worker.system.versions import version_of_bytes

from . import attributes


class State(NamedTuple):
    """A file is known by its digest, or, where reading it would cost too much, by its stamp."""

    kind: str  # "absent", or as `kind_of` gives it
    size: int = 0
    digest: str = ""  # of a file's content, which the store may have
    target: str = ""  # of a link
    mode: int | None = None  # None if it is not known
    uid: int = -1
    gid: int = -1
    stamp: str = ""  # a file's inode, size and modification time, which a rename leaves alone
    ctime_ns: int = 0
    attributes: str = ""  # the digest of its extended attributes, if it has any


ABSENT = State("absent")
UNKNOWN = State("unknown")  # of a path that the history may not look at
DIRECTORY = State("directory")


def state_of_content(content: bytes) -> State:
    return State("file", len(content), version_of_bytes(content))


def state_of_link(target: str) -> State:
    return State("symlink", target=target)


def state_of(system: System, real: str, found: Stat) -> State:
    """As far as it can be told without reading the file."""
    kind, mode = kind_of(found.mode), stat.S_IMODE(found.mode)
    if kind == "symlink":
        return State(kind, target=system.readlink(real), uid=found.uid, gid=found.gid)
    extended = version_of_bytes(content) if (content := attributes.read(real)) else ""
    state = State(kind, mode=mode, uid=found.uid, gid=found.gid, attributes=extended)
    if kind == "file":
        stamp = f"{found.inode:x}-{found.size:x}-{found.mtime_ns:x}"
        return state._replace(size=found.size, stamp=stamp, ctime_ns=found.ctime_ns)
    return state


def look_at(system: System, real: str, direct: set[str] | None = None) -> State:
    """Nothing is beneath a link. `direct` gathers the directories that no link was found above."""
    try:
        found, parent = system.stat(real, follow=False), os.path.dirname(real)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return ABSENT
        raise
    direct, unchecked = set() if direct is None else direct, []
    while parent not in direct and parent != os.path.dirname(parent):
        if os.path.islink(parent):
            return ABSENT
        unchecked.append(parent)
        parent = os.path.dirname(parent)
    direct.update(unchecked)
    return state_of(system, real, found)


def content_of(real: str, state: State) -> bytes:
    """At most one byte more than `state` says, however the file grows. No link is followed."""
    with open(os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(state.size + 1) or b""


def with_digest(real: str, state: State) -> State:
    return state._replace(digest=version_of_bytes(content_of(real, state)))


def comparable_with(other: State, system: System, real: str) -> State:
    """What is there now. The file is read only if that is needed to tell it from `other`."""
    now = look_at(system, real)
    if now.kind == "file" and other.digest and now.size == other.size:
        return with_digest(real, now)
    return now


def same_content(one: State, other: State) -> bool:
    if (one.kind, one.target) != (other.kind, other.target):
        return False
    if one.digest and other.digest:
        return one.digest == other.digest
    return one.kind != "file" or (bool(one.stamp) and one.stamp == other.stamp)


def same_mode(one: State, other: State) -> bool:
    return one.mode is None or other.mode is None or one.mode == other.mode


def same(one: State, other: State) -> bool:
    return same_content(one, other) and same_mode(one, other)


def untouched(earlier: State, later: State) -> bool:
    """Whether nobody has changed it. A program can set a stamp's time back, but not the ctime."""
    if earlier.kind == "directory":
        return later.kind == "directory"
    by_stamp = not (earlier.digest and later.digest) and earlier.ctime_ns and later.ctime_ns
    return same(earlier, later) and not (by_stamp and earlier.ctime_ns != later.ctime_ns)
