"""Rows on their way to the caller: capped in the result, or streamed in batches."""

from __future__ import annotations

import math
import time

from farhand.worker.contract.limits import MAX_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from farhand.worker.calls.call import Call

_BATCH_BYTES = 1 << 17
_BATCH_ROWS = 2000
_BATCH_SECONDS = 0.05


def printed_size(text: str) -> int:
    """The bytes of a line and its newline. A byte that is not UTF-8 is printed as three."""
    return (len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))) + 1


class Page:
    def __init__(
        self, call: Call, field: str, limit: float | None, default: int, stream: bool
    ) -> None:
        self._call = call
        self.labels: dict[str, Any] = {}  # sent with each batch
        self._field = field
        self.stream = stream
        if limit is None:
            limit = math.inf if stream else default
        self.limit = limit if limit == math.inf else math.floor(max(1, limit))
        self.room = math.inf if stream else MAX_BYTES + 1  # the last newline is not printed
        self.count = 0
        self.truncated_by: str | None = None
        self._rows: list[Any] = []
        self._unsent = 0
        self._due = 0.0

    def add(self, row: object, size: int) -> bool:
        """False if there is no place for the row, which ends the page."""
        if self.count >= self.limit:
            self.truncated_by = "limit"
            return False
        if self.stream and (
            self._unsent >= _BATCH_BYTES
            or len(self._rows) >= _BATCH_ROWS
            or time.monotonic() >= self._due
        ):
            self._flush()
        if not self.grow(size):
            return False
        self._rows.append(row)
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
        if self._rows:
            self._call.emit({self._field: self._rows, **self.labels})
            self._rows, self._unsent = [], 0
            self._due = time.monotonic() + _BATCH_SECONDS

    def finish(self) -> dict[str, Any]:
        if self.stream:
            self._flush()
        fields = {
            self._field: self._rows,
            "count": self.count,
            "truncated": bool(self.truncated_by),
        }
        return {**fields, "truncated_by": self.truncated_by} if self.truncated_by else fields
