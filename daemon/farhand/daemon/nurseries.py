"""Running tasks side by side, for a request that can report only one error."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from farhand.protocol.errors import FarhandError


@asynccontextmanager
async def open_nursery_with_one_error() -> AsyncIterator[trio.Nursery]:
    """A nursery that raises its first FarhandError by itself, rather than in a group."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
    except BaseExceptionGroup as group:  # before Python 3.11.4, `except*` would wrap it again
        errors = [error for error in group.exceptions if isinstance(error, FarhandError)]
        # A cancellation can be dropped, as the caller's next wait raises it again.
        if not errors or group.split((FarhandError, trio.Cancelled))[1] is not None:
            raise
        raise errors[0] from None
