"""The diff tool."""

from __future__ import annotations

from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.undoing.by_changes import select_changes
from farhand.worker.undoing.by_checkpoint import select_since_checkpoint
from farhand.worker.undoing.selection import open_store
from farhand.worker.undoing.showing import show

if TYPE_CHECKING:
    from farhand.protocol import results
    from farhand.worker.contract import operations


@implements(lambda: operations.DIFF)
def diff(call: Call, request: operations.Choose) -> results.DiffResult:
    store = open_store(call)
    if request.to is not None:
        return show(call, store, select_since_checkpoint(call, store, request), request)
    return show(call, store, select_changes(call, store, request, last_in_directory=False), request)
