"""Overwriting a file without replacing its inode, and undoing that if it is cut short.

Before the first byte changes, the old and the new content are both on the disk in the private
directory, and the file has its full size. So a full disk changes nothing, and after a crash each
byte can be checked against the two.
"""

from __future__ import annotations

import errno
import os
from typing import TYPE_CHECKING

from farhand.worker.calls.failures import Unsettled
from farhand.worker.system.primitives import File, HostLost, identity_of

from .draft import Draft
from .intent_log import inode_marker
from .mutation import Mutation
from .target import Target
from .undo import copy_over, same_content

if TYPE_CHECKING:
    from farhand.worker.contract import operations


def overwrite(mutation: Mutation, target: Target, draft: Draft) -> operations.Commit:
    file, system, machine = target.file, mutation.system, mutation.call.machine
    assert file is not None
    if target.running:
        raise OSError(errno.ETXTBSY, os.strerror(errno.ETXTBSY), target.real)
    base = f"{machine.private_subdirectory('undo')}/{mutation.name}-{os.urandom(4).hex()}"
    old_path, new_path = mutation.scratch(f"{base}.old"), mutation.scratch(f"{base}.new")
    with system.create(old_path, 0o600) as old, system.create(new_path, 0o600) as new:
        old.fill_from(file)
        draft.pour_into(new)
        commit = draft.describe(target, in_place=True)
        result = draft.result(commit)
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
        assert mutation.log is not None
        for evidence in (old, new, mutation.log.file):
            evidence.sync()
        _sync_directory(mutation, old_path)
        marker = inode_marker(machine, identity)
        system.symlink(mutation.name, marker)
        try:
            _sync_directory(mutation, marker)
            mutation.call.check()
            target.verify()
            _write_or_undo(mutation, target, old, new)
        except Exception as error:
            if not isinstance(error, (Unsettled, HostLost)):
                _unmark(mutation, marker, "undone")
            raise
        mutation.result = result
        _unmark(mutation, marker, "landed")
        draft.stamp(file, target)
    return commit


def _sync_directory(mutation: Mutation, path: str) -> None:
    with mutation.system.open_directory(os.path.dirname(path)) as directory:
        directory.sync()


def _unmark(mutation: Mutation, marker: str, outcome: str) -> None:
    """Once the marker is gone others may change the file, so the outcome is logged first."""
    mutation.record(step=outcome)
    mutation.system.unlink(marker)


def _write_or_undo(mutation: Mutation, target: Target, old: File, new: File) -> None:
    assert target.file is not None
    try:
        copy_over(target.file, new, target.stat.mode)
    except OSError as cause:
        try:
            if not same_content(target.file, old):
                copy_over(target.file, old, target.stat.mode)
        except OSError as error:
            raise Unsettled(
                f"writing {target.real} failed ({cause.strerror}) and so did undoing it; "
                f"the old content is in {old.path}"
            ) from error
        raise
