"""`undo` with `forget`: erasing from the history."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.contract.files import is_within
from farhand.worker.history import records
from farhand.worker.history.records import Author
from farhand.worker.history.store import CHANGES, CHECKPOINTS, Store
from farhand.worker.undoing.by_changes import Scope, has_selector
from farhand.worker.undoing.selection import Selection, open_store
from farhand.worker.undoing.timeline import applies_here

if TYPE_CHECKING:
    from farhand.protocol import results
    from farhand.worker.contract import operations


@implements(lambda: operations.FORGET)
def forget(call: Call, request: operations.Choose) -> results.UndoResult:
    """With no selector, all that is kept of the path goes, with the checkpoints that hold it."""
    store = open_store(call)
    scope = Scope(call, store, request)
    chosen = [] if request.to is not None else scope.chosen()
    paths = {step.path for step, _ in chosen}
    for path in paths | scope.trees:
        call.guard.check(path, path, write=True)
    selection = Selection(scope.path, scope.real)
    selection.changes = list({author.change: author for _, author in chosen}.values())
    selection.hidden = len({step.path for step, _ in scope.hidden})
    checkpoints = [] if has_selector(request) else _checkpoints(store, scope, request.to)
    if not request.dry_run:
        hidden, applies = {step.path for step, _ in scope.hidden}, applies_here(call, store)

        def goes(by: Author, path: str) -> bool:
            # This also takes steps that changed nothing, which are never among the chosen.
            is_named = request.to is None and (path in paths or scope.holds(path))
            is_allowed = path not in hidden and not call.guard.hides(path, path)
            return is_named and is_allowed and scope.fits(by) and applies(by, path)

        needed = _erase(store, goes, checkpoints)
        for step, _ in chosen:
            if any(
                state.size and state.digest in needed and store.get(state.digest)
                for state in (step.before, step.after)
            ):
                reason = "another change or a checkpoint still holds a copy of its content"
                selection.uncovered[step.path] = reason
    result = selection.result(scope.real, {"files": [], "diff": "", "diff_truncated": False})
    return {**result, "forgotten": len(selection.changes) + len(checkpoints)}


def _checkpoints(store: Store, scope: Scope, wanted: str | None) -> list[str]:
    """A checkpoint goes whole: without some of its files, an undo would take those for new."""
    names = []
    for name in store.names(CHECKPOINTS):
        with suppress(ValueError):
            header = json.loads((store.read(CHECKPOINTS, name) or b"").partition(b"\n")[0])
            top = header["path"]
            overlaps = scope.holds(top) or any(is_within(tree, top) for tree in scope.trees)
            if overlaps and wanted in (None, header["name"]):
                names.append(name)
    return names


def _erase(store: Store, goes: Callable[[Author, str], bool], checkpoints: list[str]) -> set[str]:
    """Returns the contents that are still needed."""
    needed: set[str] = set()
    erased: set[str] = set()
    for name in store.names(CHECKPOINTS):
        digests = records.digests_in(store.read(CHECKPOINTS, name) or b"")
        (erased if name in checkpoints else needed).update(digests)
        if name in checkpoints:
            store.remove(CHECKPOINTS, name)
    for name in store.names(CHANGES):
        data = store.read(CHANGES, name) or b""
        if (record := records.parse(data, failed_too=True)) is None:
            continue
        if any(goes(record.author, step.path) for step in record.steps):
            erased |= records.digests_in(data)
            author, steps = records.parse(data) or record
            if left := [step for step in steps if not goes(author, step.path)]:
                store.rewrite(CHANGES, name, data := records.whole(records.Record(author, left)))
            else:
                store.remove(CHANGES, name)
                continue
        needed |= records.digests_in(data)
    store.keep_only(needed, erasing=erased)
    return needed
