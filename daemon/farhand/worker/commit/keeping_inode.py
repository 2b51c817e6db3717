"""The reasons, known before anything is staged, why a rename would lose something."""

from __future__ import annotations

from farhand.worker.calls.call import Call
from farhand.worker.calls.paths import is_named_by
from farhand.worker.system.mounts import is_mounted_elsewhere

from .draft import Draft
from .target import Target


def must_keep_inode(
    call: Call, target: Target, draft: Draft, *, may_be_mounted: bool = True
) -> bool:
    is_shared = target.stat.links > 1
    return (
        (is_shared and not draft.unshares)
        or is_named_by(call, call.context.in_place, target.real)
        # The content of a file's other names counts for more than attributes that it may have.
        or (call.system.blind_to_attributes and not (is_shared or _is_being_run(target)))
        or (may_be_mounted and is_mounted_elsewhere(call.system, target.real))
    )


def _is_being_run(target: Target) -> bool:
    """A program cannot be written in place, and a shell would read on in the changed script."""
    assert target.file is not None
    if target.running:
        return True
    return bool(target.stat.mode & 0o111) and any(
        not descriptor.writes for descriptor in target.file.descriptors()
    )
