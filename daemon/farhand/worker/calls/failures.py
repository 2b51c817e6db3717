"""What went wrong on the host, in the protocol's terms."""

from __future__ import annotations

import errno
from collections.abc import Callable
from typing import TypeVar

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.framing import FrameError
from farhand.worker.system.primitives import NotRegular

T = TypeVar("T")
_CODES = {
    errno.ENOENT: "not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.EROFS: "permission_denied",
    errno.EEXIST: "exists",
    errno.ENOTEMPTY: "exists",
    errno.EISDIR: "wrong_type",
    errno.ENOTDIR: "wrong_type",
    errno.ENOSPC: "no_space",
    errno.EDQUOT: "no_space",
    errno.EFBIG: "too_large",
    errno.E2BIG: "too_large",
    errno.ENAMETOOLONG: "invalid_request",
}


class WrongLocks(Exception):
    """The mutation's paths lead to other files than the daemon has locked. Nothing was done."""


class Unsettled(Exception):
    """The change is half made, and could not be undone. The text says why."""


def translate(error: Exception) -> FarhandError:
    if isinstance(error, FarhandError):
        return error
    if isinstance(error, OSError):
        code = "wrong_type" if isinstance(error, NotRegular) else _CODES.get(error.errno or 0)
        reason = error.strerror or str(error)
        return FarhandError(
            code or "io_error", f"{error.filename}: {reason}" if error.filename else reason
        )
    if isinstance(error, (FrameError, MemoryError)):
        return FarhandError("too_large", str(error) or "the host ran out of memory")
    # The exception's own text could quote a file, so only its line is reported.
    frame = error.__traceback__
    while frame is not None and frame.tb_next is not None:
        frame = frame.tb_next
    where = f"{frame.tb_frame.f_code.co_filename}:{frame.tb_lineno}" if frame else "?"
    return FarhandError("internal", f"{type(error).__name__} in the worker at {where}")


def attempt(action: Callable[[], T]) -> T | str:
    """What `action` returns, or why it failed: one file's trouble must not stop the others."""
    try:
        return action()
    except (OSError, FarhandError) as error:
        failure = translate(error)
        if failure.code in ("cancelled", "timeout"):
            raise
        return failure.message


def too_large(path: str, size: int, limit: int, advice: str) -> FarhandError:
    return FarhandError(
        "too_large", f"{path} is {size:,} bytes, over the limit of {limit:,} {advice}"
    )
