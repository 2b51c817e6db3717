"""Giving a file new content, so that it is wholly old or wholly new whatever fails.

The usual way is to stage the content beside the file and rename it over. Where a rename would lose
something, `in_place` takes over.
"""

from __future__ import annotations

import errno
import os
from contextlib import ExitStack, suppress

from farhand.protocol.errors import FarhandError
from farhand.worker.system.versions import HASHED_BYTES, snapshot, version_of_bytes

from .mutation import creation_mode, make_parents, temporary_name
from .target import Changed, open_target

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from farhand.worker.calls.call import Call, Fields
    from farhand.worker.system.primitives import File

    from .mutation import Mutation
    from .target import Target

_ATTEMPTS = 8
# The directory takes no new file, or the target is a mount point or in a sticky directory.
_NEEDS_IN_PLACE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EXDEV)


class Draft:
    """New content: bytes, or a file that an upload has filled."""

    def __init__(
        self,
        content: bytes | File,
        *,
        in_place: bool = False,
        mode: int | None = None,
        mtime_ns: int | None = None,
        result: Fields | None = None,
    ) -> None:
        self.content = content
        self.size = len(content) if isinstance(content, bytes) else content.opened.size
        self.in_place = in_place
        self.mode = mode
        self.mtime_ns = mtime_ns
        self.result = result  # what to report besides; None for one file among many

    def pour_into(self, file: File) -> None:
        if isinstance(self.content, bytes):
            file.write(0, self.content)
        else:
            file.fill_from(self.content)

    def stamp(self, file: File) -> None:
        """Give the file a copy's mode and time, where the filesystem has such things."""
        if self.mode is not None:
            with suppress(PermissionError):
                file.set_mode(self.mode)
        if self.mtime_ns is not None:
            with suppress(PermissionError):
                file.set_mtime(self.mtime_ns)

    def outcome(self, target: Target, *, in_place: bool) -> Fields | None:
        if self.result is None:
            return None
        if self.size > HASHED_BYTES:
            version = "unknown"  # until it is in place
        elif isinstance(self.content, bytes):
            version = version_of_bytes(self.content)
        else:
            version = snapshot(self.content)[0]
        return {
            **self.result,
            "version": version,
            "previous_version": target.version,
            "size": self.size,
            "created": target.file is None,
            "in_place": in_place,
        }


def commit(mutation: Mutation, real: str, draft_for: Callable[[Target], Draft]) -> None:
    """Replace the file at `real`. `draft_for` runs again if an outsider gets in between."""
    for _ in range(_ATTEMPTS):
        with suppress(Changed), open_target(mutation.call, real) as target:
            draft = draft_for(target)
            try:
                _land(mutation, target, draft)
            except OSError as error:
                if isinstance(error, ConnectionError) or error.errno is None:
                    raise
                # The caller has never heard of the temporary file that the error may name.
                raise OSError(error.errno, error.strerror, real) from error
            return
    raise FarhandError("busy", f"another program keeps changing {real}; nothing was written")


def _land(mutation: Mutation, target: Target, draft: Draft) -> None:
    in_place = target.file is not None and (draft.in_place or target.stat.links > 1)
    if not in_place:
        try:
            in_place = not _by_rename(mutation, target, draft)
        except OSError as error:
            if target.file is None or mutation.result or error.errno not in _NEEDS_IN_PLACE:
                raise
            in_place = True
    if in_place:
        from .in_place import overwrite

        overwrite(mutation, target, draft)
    if mutation.result is not None and draft.size > HASHED_BYTES:
        with mutation.system.open(target.real) as file:
            mutation.result["version"] = file.fingerprint()


def _by_rename(mutation: Mutation, target: Target, draft: Draft) -> bool:
    """False, with nothing changed, if the new file cannot be made just like the old one."""
    with ExitStack() as stack:
        staged = _stage(mutation, target, draft, stack)
        if target.file is not None and not staged.imitate(target.file):
            return False
        draft.stamp(staged)
        staged.sync()
        result = draft.outcome(target, in_place=False)
        mutation.record(
            intent="rename", staged=staged.path, path=target.real, old=target.version, result=result
        )
        if target.file is None:
            stack.enter_context(mutation.creating(target.real))
        mutation.call.check()
        target.verify()
        mutation.system.rename(staged.path, target.real)
        mutation.result = result
        mutation.consumed(staged.path)
        mutation.changed_directory(target.real)
        return True


def _stage(mutation: Mutation, target: Target, draft: Draft, stack: ExitStack) -> File:
    directory = os.path.dirname(target.real)
    if not isinstance(draft.content, bytes) and os.path.dirname(draft.content.path) == directory:
        # Take the upload over, once: its disappearance must mean the commit, and nothing else.
        if not mutation.owns(draft.content.path):
            path = mutation.scratch(temporary_name(target.real))
            mutation.system.rename(draft.content.path, path)
            draft.content.path = path
        return draft.content
    path = mutation.scratch(temporary_name(target.real))
    mode = staging_mode(mutation.call, directory, exists=target.file is not None, mode=draft.mode)
    try:
        staged = mutation.system.create(path, mode)
    except FileNotFoundError:
        make_parents(mutation.call, target.real)
        staged = mutation.system.create(path, mode)
    stack.enter_context(staged)
    draft.pour_into(staged)
    return staged


def staging_mode(call: Call, directory: str, *, exists: bool, mode: int | None) -> int:
    """Private until its mode is known. A plain new file starts as it will end."""
    return 0o600 if exists or mode is not None else creation_mode(call, directory, 0o666)
