"""The write tool."""

from __future__ import annotations

import errno
import os
from contextlib import ExitStack
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.paths import confined, locate
from farhand.worker.commit.content import replace_content
from farhand.worker.commit.draft import Draft
from farhand.worker.system.primitives import identity_of

if TYPE_CHECKING:
    from farhand.worker.contract import operations


@implements(lambda: operations.WRITE)
def write(call: Call, request: operations.Write) -> operations.Written:
    path, real = confined(locate(call, request.path, write=True), request.within)
    if path.endswith("/"):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    with ExitStack() as stack:
        staged = None
        if (upload := request.upload) is not None:
            staged = stack.enter_context(call.system.open(upload.path, write=True))
            if (identity_of(staged.opened), staged.opened.size) != (upload.identity, upload.size):
                raise FarhandError("io_error", f"the upload to {path} is incomplete")
        draft = Draft(
            staged or request.content,
            in_place=request.in_place,
            mode=request.mode,
            mtime_ns=request.mtime_ns,
            report={"path": path},
        )
        return {**replace_content(call, real, lambda _: draft), "path": path}
