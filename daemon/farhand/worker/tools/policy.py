"""Telling whether the path rules would refuse a call, without making it."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.paths import locate, look_up
from farhand.worker.contract.files import is_within
from farhand.worker.contract.rules import SEALED

if TYPE_CHECKING:
    from farhand.protocol import results
    from farhand.worker.contract import operations


@implements(lambda: operations.POLICY_JUDGE)
def policy_judge(call: Call, request: operations.Judge) -> results.PathResult:
    if request.tries_spellings:
        path, real = look_up(call, request.path, write=request.write)
    else:
        path, real = locate(call, request.path, write=request.write, follow=not request.whole_tree)
    if request.whole_tree:
        call.guard.check_tree(real)
    elif not request.write:
        for sealed in call.guard.named_paths(SEALED):
            if is_within(sealed.real, real):  # in shadow mode, this notes what a walk would hide
                call.guard.hides(sealed.real, sealed.real)
        with suppress(IsADirectoryError):
            call.guard.sealed_content(path, real)
    return {"path": real}
