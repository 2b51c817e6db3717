"""Overwriting a file without replacing its inode, and undoing that if it is cut short.

Before the first byte changes, the old and the new content are both on the disk in the private
directory, and the file has its full size. So a full disk changes nothing, and after a crash each
byte can be checked against the two.
"""

from __future__ import annotations

import errno
import os
import stat
from contextlib import suppress

from farhand.protocol.errors import FarhandError
from farhand.worker.system.primitives import CHUNK_BYTES, identity_of

from .intent_log import LANDED, TORN, UNDONE, inode_marker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from farhand.worker.system.primitives import File

    from .mutation import Mutation
    from .replace import Draft
    from .target import Target

_BLOCK_BYTES = 512


def overwrite(mutation: Mutation, target: Target, draft: Draft) -> None:
    file, system, machine = target.file, mutation.system, mutation.call.machine
    assert file is not None
    if target.running:
        raise OSError(errno.ETXTBSY, os.strerror(errno.ETXTBSY), target.real)
    base = f"{machine.private('undo')}/{mutation.terms['name']}-{os.urandom(4).hex()}"
    old_path, new_path = mutation.scratch(f"{base}.old"), mutation.scratch(f"{base}.new")
    with system.create(old_path, 0o600) as old, system.create(new_path, 0o600) as new:
        old.fill_from(file)
        draft.pour_into(new)
        result = draft.outcome(target, in_place=True)
        identity = identity_of(target.stat)
        mutation.record(
            intent="in_place",
            path=target.real,
            identity=identity,
            mode=target.stat.mode,
            old=old_path,
            new=new_path,
            result=result,
        )
        assert mutation.note is not None
        for evidence in (old, new, mutation.note.file):
            evidence.sync()
        _sync_directory(mutation, old_path)
        marker = inode_marker(machine, identity)
        system.symlink(mutation.terms["name"], marker)
        try:
            _sync_directory(mutation, marker)
            mutation.call.check()
            target.verify()
            _write_or_undo(mutation, target, old, new)
        except Exception as error:
            if not mutation.torn and not isinstance(error, ConnectionError):
                _unmark(mutation, marker, UNDONE)
            raise
        mutation.result = result
        _unmark(mutation, marker, LANDED)
        draft.stamp(file)


def _sync_directory(mutation: Mutation, path: str) -> None:
    with mutation.system.open_directory(os.path.dirname(path)) as directory:
        directory.sync()


def _unmark(mutation: Mutation, marker: str, outcome: str) -> None:
    """Once the marker is gone others may change the file, so the outcome is noted first."""
    mutation.record(step=outcome)
    mutation.system.unlink(marker)


def _copy_over(file: File, source: File, mode: int) -> None:
    size = source.stat().size
    file.reserve(size)
    file.fill_from(source)
    file.truncate(size)
    if mode & (stat.S_ISUID | stat.S_ISGID):  # writing clears these
        with suppress(PermissionError):
            file.set_mode(stat.S_IMODE(mode))
    file.sync()


def _write_or_undo(mutation: Mutation, target: Target, old: File, new: File) -> None:
    assert target.file is not None
    try:
        _copy_over(target.file, new, target.stat.mode)
    except ConnectionError:
        raise
    except OSError as cause:
        try:
            if not _same(target.file, old):
                _copy_over(target.file, old, target.stat.mode)
        except OSError as error:
            mutation.torn = True
            raise FarhandError(
                "unsettled",
                f"writing {target.real} failed ({cause.strerror}) and so did undoing it; "
                f"the old content is in {old.path}",
            ) from error
        raise


def recover(file: File, old: File, new: File, mode: int) -> str:
    """Tell how an abandoned overwrite ended, putting the old content back if it stopped midway."""
    if _same(file, new):
        return LANDED
    if not _same(file, old):
        if not _mixture(file, old, new):
            return TORN
        _copy_over(file, old, mode)
    return UNDONE


def _same(one: File, other: File) -> bool:
    return one.stat().size == other.stat().size and all(
        mine == theirs for mine, theirs in zip(one.chunks(), other.chunks())
    )


def _mixture(file: File, old: File, new: File) -> bool:
    """Whether every byte is the old one, the new one, or reserved space."""
    size, old_size, new_size = file.stat().size, old.stat().size, new.stat().size
    if not min(old_size, new_size) <= size <= max(old_size, new_size):
        return False
    for offset in range(0, size, CHUNK_BYTES):
        found = file.read(offset, CHUNK_BYTES)
        was, wanted = (f.read(offset, CHUNK_BYTES).ljust(len(found), b"\0") for f in (old, new))
        for start in range(0, len(found), _BLOCK_BYTES):
            block, *options = (data[start : start + _BLOCK_BYTES] for data in (found, was, wanted))
            if block not in options and not all(b in pair for b, *pair in zip(block, *options)):
                return False
    return True
