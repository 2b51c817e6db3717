"""Giving one file new content, as `write` and `edit` do."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call
from farhand.worker.calls.failures import too_large
from farhand.worker.system.versions import snapshot

from .draft import Draft
from .mutation import Mutation, begin_mutation
from .replace import commit, rehearse
from .staleness import why_stale
from .target import Target

if TYPE_CHECKING:
    from farhand.worker.contract import operations

KERNEL_DIRECTORIES = ("/proc/", "/sys/")
_MAX_SETTING_BYTES = 4096


def replace_content(
    call: Call,
    real: str,
    draft_for: Callable[[Target], Draft],
    describe_change: Callable[[Target], str] = lambda _: "Read it again, then retry.",
    *,
    dry_run: bool = False,
    validate: str | None = None,
) -> operations.Commit:
    """Raises `stale` unless the file has the version that the daemon expects.

    `describe_change` ends the message for a file that has changed since the client read it.
    """

    def checked(target: Target) -> Draft:
        plan = call.context.mutation
        assert plan is not None
        expected = plan.expected_version, plan.version_source
        if problem := why_stale(target.version, *expected, lambda: describe_change(target)):
            raise FarhandError("stale", f"{target.real} {problem}", version=target.version)
        draft = draft_for(target)
        if validate is not None:
            from .checker import require_accepted

            require_accepted(mutation, target, draft, validate)
        return draft

    with begin_mutation(call, real) as mutation:
        if dry_run:
            return rehearse(call, real, checked)
        if real.startswith(KERNEL_DIRECTORIES):
            return _set_kernel_file(mutation, real, checked)
        return commit(mutation, real, checked)


def _set_kernel_file(
    mutation: Mutation, real: str, draft_for: Callable[[Target], Draft]
) -> operations.Commit:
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
    done: operations.Commit = {**draft.describe(target, in_place=True), "created": False}
    mutation.record(intent="kernel", result=draft.result(done))
    argv = ("/bin/sh", "-c", 'cat >"$0"', real)
    status, _, stderr = call.machine.run(
        argv, seconds=call.remaining(60), stdin=draft.content, env={"PATH": os.defpath}
    )
    if status:
        reason = stderr.decode(errors="replace").strip().rpartition(": ")[2]
        code = "permission_denied" if "denied" in reason or "Read-only" in reason else "io_error"
        raise FarhandError(code, f"{real}: {reason}")
    with suppress(OSError), call.system.open(real) as again:  # the kernel spells values its own way
        done["version"] = snapshot(again)[0]
    mutation.result = draft.result(done)
    return done
