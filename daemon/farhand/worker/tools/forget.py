"""`undo` with `forget`: erasing from the history."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.contract.files import is_within
from farhand.worker.history import records
from farhand.worker.history.records import Author
from farhand.worker.history.store import CHANGES, CHECKPOINTS, Store
from farhand.worker.undoing.by_changes import Scope, has_selector
from farhand.worker.undoing.by_checkpoint import find_checkpoint
from farhand.worker.undoing.checkpoints import Checkpoint, newest_first
from farhand.worker.undoing.selection import Selection, open_store
from farhand.worker.undoing.timeline import Timeline, applies_here

if TYPE_CHECKING:
    from farhand.protocol import results
    from farhand.worker.contract import operations


@implements(lambda: operations.FORGET)
def forget(call: Call, request: operations.Choose) -> results.UndoResult:
    """With no selector, all that is kept of the path goes, with the checkpoints that hold it."""
    store = open_store(call)
    scope = Scope(call, Timeline(call, store), request)
    chosen = [] if request.to is not None else scope.chosen()
    paths = {step.path for step, _ in chosen}
    for path in paths | scope.trees:
        call.guard.check(path, path, write=True)
    selection = Selection(scope.path, scope.real)
    selection.changes = list({author.change: author for _, author in chosen}.values())
    selection.hidden = len({step.path for step, _ in scope.hidden})
    checkpoints = [] if has_selector(request) else _checkpoints(call, store, scope, request)
    if not request.dry_run:
        hidden, applies = {step.path for step, _ in scope.hidden}, applies_here(call, store)

        def goes(by: Author, path: str) -> bool:
            # This also takes steps that changed nothing, which are never among the chosen.
            is_named = request.to is None and (path in paths or scope.holds(path))
            is_allowed = path not in hidden and not call.guard.hides(path, path)
            return is_named and is_allowed and scope.fits(by) and applies(by.origin, path)

        needed = _erase(store, goes, checkpoints, store.quiet_moment(call.check))
        for step, _ in chosen:
            if any(
                state.size and state.digest in needed and store.get(state.digest)
                for state in (step.before, step.after)
            ):
                reason = "another change or a checkpoint still holds a copy of its content"
                selection.uncovered[step.path] = reason
    result = selection.result(scope.real, {"files": [], "diff": "", "diff_truncated": False})
    return {**result, "forgotten": len(selection.changes) + len(checkpoints)}


def _checkpoints(
    call: Call, store: Store, scope: Scope, request: operations.Choose
) -> list[Checkpoint]:
    """A checkpoint goes whole: without some of its files, an undo would take those for new."""
    if request.to is not None:
        return [find_checkpoint(call, store, request)]
    applies = applies_here(call, store)
    return [
        each
        for each in newest_first(store)
        if applies(each.origin, each.path)
        and (scope.holds(each.path) or any(is_within(tree, each.path) for tree in scope.trees))
    ]


def _erase(
    store: Store, goes: Callable[[Author, str], bool], checkpoints: list[Checkpoint], quiet: float
) -> set[str]:
    """Returns the contents that are still needed.

    All others go, since what a replaced or unfinished checkpoint has left no longer has a path.
    """
    needed: set[str] = set()
    erased: set[str] = set()
    for each in newest_first(store):
        (erased if each in checkpoints else needed).update(each.digests(store))
        if each in checkpoints:
            store.remove(CHECKPOINTS, each.file)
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
    store.keep_only(needed, quiet, erasing=erased)
    return needed
