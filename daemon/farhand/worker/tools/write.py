"""The write and edit tools."""

from __future__ import annotations

import errno
import os
from contextlib import ExitStack, suppress

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.failures import too_large
from farhand.worker.calls.paths import confined, locate, look_up
from farhand.worker.commit.mutation import Mutation
from farhand.worker.commit.replace import Draft, commit
from farhand.worker.commit.target import Target, check_version
from farhand.worker.contract.limits import MAX_WHOLE_FILE_BYTES
from farhand.worker.system.primitives import identity_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from farhand.worker.calls.call import Call, Fields
    from farhand.worker.calls.paths import Location

_KERNEL_DIRECTORIES = ("/proc/", "/sys/")
_MAX_SETTING_BYTES = 4096


def write(
    call: Call,
    *,
    terms: Fields,
    path: str,
    in_place: bool,
    content: bytes = b"",
    upload: Fields | None = None,
    mode: int | None = None,
    mtime_ns: int | None = None,
    within: str | None = None,
) -> Fields:
    """`upload` names a file that `stage` and `put` have filled, in place of `content`."""
    location = confined(locate(call, path, write=True), within)
    if location.path.endswith("/"):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), location.path)
    with ExitStack() as stack:
        staged = None
        if upload is not None:
            staged = stack.enter_context(call.system.open(upload["path"], write=True))
            if (identity_of(staged.opened), staged.opened.size) != (upload["id"], upload["size"]):
                raise FarhandError("io_error", f"the upload to {location.path} is incomplete")
        draft = Draft(
            staged or content,
            in_place=in_place,
            mode=mode,
            mtime_ns=mtime_ns,
            result={"path": location.path},
        )
        return _replace(call, terms, location, lambda _: draft)


def edit(call: Call, *, terms: Fields, path: str, edits: list[Fields], in_place: bool) -> Fields:
    from farhand.worker.text.edit import apply_edits

    location = look_up(call, path, write=True)

    def draft_for(target: Target) -> Draft:
        if target.file is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), location.path)
        if target.stat.size > MAX_WHOLE_FILE_BYTES:
            raise too_large(location.path, target.stat.size, MAX_WHOLE_FILE_BYTES, "for an edit")
        original = target.content
        if original is None:
            original = target.file.read(0, MAX_WHOLE_FILE_BYTES + 1)
        content, report = apply_edits(original, edits, path, call.check)
        return Draft(content, in_place=in_place, result={**report, "path": location.path})

    return _replace(call, terms, location, draft_for)


def _replace(
    call: Call, terms: Fields, location: Location, draft_for: Callable[[Target], Draft]
) -> Fields:
    def checked(target: Target) -> Draft:
        check_version(target, terms["expected"], terms["basis"])
        return draft_for(target)

    with Mutation(call, terms) as mutation:
        mutation.confirm([location.real])
        if location.real.startswith(_KERNEL_DIRECTORIES):
            _set_kernel_file(mutation, location.real, checked)
        else:
            commit(mutation, location.real, checked)
    assert mutation.result is not None
    return mutation.result


def _set_kernel_file(mutation: Mutation, real: str, draft_for: Callable[[Target], Draft]) -> None:
    """A write here is a command to the kernel: made once and whole, with nothing to undo."""
    call = mutation.call
    with ExitStack() as stack:
        try:
            file = stack.enter_context(call.system.open(real))
        except PermissionError:
            file = None  # many can only be written
        target = Target(call, real, file)
        draft = draft_for(target)
    if not isinstance(draft.content, bytes) or draft.size > _MAX_SETTING_BYTES:
        raise too_large(f"the content for {real}", draft.size, _MAX_SETTING_BYTES, "for such files")
    result = {**(draft.outcome(target, in_place=True) or {}), "created": False}
    mutation.record(intent="kernel", result=result)
    argv = ("/bin/sh", "-c", 'cat >"$0"', real)
    status, _, stderr = call.machine.run(
        argv, seconds=call.remaining(60), stdin=draft.content, env={"PATH": os.defpath}
    )
    if status:
        reason = stderr.decode(errors="replace").strip().rpartition(": ")[2]
        code = "permission_denied" if "denied" in reason or "Read-only" in reason else "io_error"
        raise FarhandError(code, f"{real}: {reason}")
    mutation.result = result
    with suppress(OSError), call.system.open(real) as again:  # the kernel spells values its own way
        result["version"] = Target(call, real, again).version
