"""Rows on their way to the caller: capped in the result, or streamed in batches."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from farhand.worker.calls.call import Call
from farhand.worker.contract.limits import MAX_BYTES

if TYPE_CHECKING:
    from farhand.protocol import requests, results

Row = TypeVar("Row")
_BATCH_BYTES = 1 << 17
_BATCH_ROWS = 2000
_BATCH_SECONDS = 0.05


def printed_size(text: str) -> int:
    """The bytes of a line and its newline. A byte that is not UTF-8 is printed as three."""
    return (len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))) + 1


class Page(Generic[Row]):
    """`as_part` wraps a batch of rows for the stream."""

    def __init__(
        self,
        call: Call,
        request: requests.Listing,
        default_limit: int,
        as_part: Callable[[list[Row]], results.Part],
    ) -> None:
        self._call = call
        self._as_part = as_part
        self.stream, limit = request.stream, request.limit
        if limit is None:
            limit = math.inf if self.stream else default_limit
        self.limit = limit if limit == math.inf else math.floor(max(1, limit))
        self.room = math.inf if self.stream else MAX_BYTES + 1  # the last newline is not printed
        self.count = 0
        self.truncated_by: Literal["limit", "bytes"] | None = None
        self.rows: list[Row] = []
        self._unsent = 0
        self._due = 0.0

    def add(self, row: Row, size: int) -> bool:
        """False if there is no place for the row, which ends the page."""
        if self.count >= self.limit:
            self.truncated_by = "limit"
            return False
        if self.stream and (
            self._unsent >= _BATCH_BYTES
            or len(self.rows) >= _BATCH_ROWS
            or time.monotonic() >= self._due
        ):
            self._flush()
        if not self.grow(size):
            return False
        self.rows.append(row)
        self.count += 1
        return True

    def grow(self, size: int) -> bool:
        """Make room for more in the latest row, which is not sent before the next is added."""
        if size > self.room:
            self.truncated_by = self.truncated_by or "bytes"
            return False
        self.room -= size
        self._unsent += size
        return True

    def _flush(self) -> None:
        if self.rows:
            self._call.emit(self._as_part(self.rows))
            self.rows, self._unsent = [], 0
            self._due = time.monotonic() + _BATCH_SECONDS

    def finish(self) -> results.Counted:
        """After this, `rows` holds those that were not streamed."""
        if self.stream:
            self._flush()
        if self.truncated_by is None:
            return {"count": self.count, "truncated": False}
        return {"count": self.count, "truncated": True, "truncated_by": self.truncated_by}
