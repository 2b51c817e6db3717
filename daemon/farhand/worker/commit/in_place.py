"""Overwriting a file without replacing its inode, and undoing that if it is cut short.

Before the first byte changes, the old and the new content are both on the disk in the private
directory, and the file has its full size. So a full disk changes nothing, and after a crash each
byte can be checked against the two.
"""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call
from farhand.worker.calls.failures import Unsettled
from farhand.worker.system.primitives import File, HostLost, identity_of

from .draft import Draft
from .intent_log import inode_marker
from .mutation import Mutation
from .target import Changed, Target
from .undo import Outpaced, Rewriter, same_content

if TYPE_CHECKING:
    from farhand.worker.contract import operations

_QUIET_SECONDS = 0.5


def overwrite(mutation: Mutation, target: Target, draft: Draft) -> operations.Commit:
    if draft.size != target.stat.size:
        _require_safe_to_resize(mutation.call, target, draft.size)
    try:
        file = mutation.system.open(target.real, write=True)
    except FileNotFoundError:
        raise Changed from None
    with file:
        if file.opened != target.stat:
            raise Changed
        return _overwrite(mutation, target, draft, file)


def _require_safe_to_resize(call: Call, target: Target, size: int) -> None:
    assert target.file is not None
    writers = target.file.writers()
    for writer in writers:
        # One that reads too and has not moved, as a database has not, says where each write goes.
        if not writer.appends and (writer.position or not writer.reads):
            raise FarhandError(
                "busy",
                f"process {writer.pid} is writing to {target.real} without appending, so a change "
                "of size would garble it; stop that process first, or start it with >> and not >",
            )
    if writers and size < target.stat.size:
        # A line that arrives at the very moment of shortening is lost, so the writer must be idle.
        deadline = time.monotonic() + _QUIET_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            call.pause(left)
        if target.file.stat().size != target.stat.size:
            raise _still_written(target)


def _still_written(target: Target) -> FarhandError:
    return FarhandError(
        "busy",
        f"another program keeps appending to {target.real}, and shortening it could lose a line; "
        "stop that program first, or retry when it is idle",
    )


def _overwrite(mutation: Mutation, target: Target, draft: Draft, file: File) -> operations.Commit:
    system, machine = mutation.system, mutation.call.machine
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
            _write_or_undo(target, file, old, new)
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


def _write_or_undo(target: Target, file: File, old: File, new: File) -> None:
    rewriter = Rewriter(file, target.stat.size, target.stat.mode)
    try:
        rewriter.put(new)
    except (OSError, Outpaced) as cause:
        try:
            if not same_content(file, old):
                rewriter.put(old)
        except (OSError, Outpaced) as error:
            reason = cause.strerror if isinstance(cause, OSError) else "it keeps growing"
            raise Unsettled(
                f"writing {target.real} failed ({reason}) and so did undoing it; "
                f"the old content is in {old.path}"
            ) from error
        if isinstance(cause, Outpaced):
            raise _still_written(target) from None
        raise
