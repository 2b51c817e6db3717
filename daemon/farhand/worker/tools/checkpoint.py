"""The checkpoint tool: keep a whole directory in the history."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, cast

from farhand.protocol.errors import HISTORY_OFF, FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.paths import locate
from farhand.worker.commit.mutation import begin_mutation
from farhand.worker.contract.limits import CHECKPOINT_BYTES
from farhand.worker.history import states
from farhand.worker.history.exclusions import unreadable, why_excluded
from farhand.worker.history.recording import keep_attributes
from farhand.worker.history.store import CHECKPOINTS, DISK_IS_TIGHT, NotKept, Store, on_disk
from farhand.worker.search.ignore_rules import Rules
from farhand.worker.system.versions import is_settled
from farhand.worker.undoing import checkpoints
from farhand.worker.undoing.checkpoints import HIDDEN, IGNORED, Entry, Listing
from farhand.worker.undoing.selection import Selection, open_store
from farhand.worker.undoing.timeline import applies_here
from farhand.worker.undoing.tree import WAY_ON, Tree, shown

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results


@implements(lambda: methods.CHECKPOINT)
def checkpoint(call: Call, request: requests.Checkpoint) -> results.CheckpointResult:
    store, (path, top) = open_store(call), locate(call, request.path, write=True)
    name, applies = request.name or os.urandom(3).hex(), applies_here(call, store)
    earlier = [
        each
        for each in checkpoints.newest_first(store)
        if each.path == top and applies(each.origin, top)
    ]
    with begin_mutation(call, top):
        try:
            known = earlier[0].listings(store) if earlier else {}
            with store.at_work():
                listings = _take(call, store, name, top, known)
        except NotKept as reason:
            raise FarhandError("no_space", f"no checkpoint was taken: {reason}") from None
    replaced = [each for each in earlier if each.name == name]
    for each in replaced:
        store.remove(CHECKPOINTS, each.file)
    coverage, sizes = _account(Selection(path, top), listings)
    summary = {"name": name, "files": len(sizes), "bytes": sum(sizes), "replaced": bool(replaced)}
    return cast("results.CheckpointResult", {**coverage, **summary})


def _take(
    call: Call, store: Store, name: str, top: str, earlier: dict[str, str]
) -> dict[str, Listing]:
    state = states.state_of(call.system, top, call.system.stat(top))
    if state.kind != "directory":
        raise FarhandError("wrong_type", f"{top} is not a directory")
    reason = HISTORY_OFF if call.context.history is None else why_excluded(call, store, top)
    if reason:
        raise FarhandError("invalid_request", f"no checkpoint can be taken of {top}: {reason}")
    keeper = _Keeper(call, store, earlier)
    listings = _survey(call, store, top)
    keep_attributes(store, top, state)
    checkpoints.save(store, name, top, state, keeper.keep_all(top, listings))
    return listings


def _survey(call: Call, store: Store, top: str) -> dict[str, Listing]:
    """By directory. No file is read yet, so one that is too large is refused quickly."""
    tree, listings, size = Tree(call, store, top), {}, 0
    waiting: list[tuple[str, Rules | None]] = [(top, None)]
    while waiting:
        directory, outer = waiting.pop()
        try:
            listings[directory], rules = listing, _ = tree.list(directory, outer)
        except OSError as error:
            if directory == top:
                raise
            parent, name = os.path.split(directory)
            listings[parent][name] = listings[parent][name]._replace(left_out=unreadable(error))
            continue
        for name, (state, left_out) in listing.items():
            if left_out:
                continue
            if state.kind == "directory":
                waiting.append((os.path.join(directory, name), rules))
            elif (size := size + on_disk(state.size)) > CHECKPOINT_BYTES:
                raise FarhandError(
                    "too_large",
                    f"{top} holds more than the {CHECKPOINT_BYTES >> 20} MiB that a checkpoint can "
                    f"cover; {WAY_ON}",
                )
    return listings


class _Keeper:
    """Puts files in the store, but for those that the last checkpoint shows to be there."""

    def __init__(self, call: Call, store: Store, earlier: dict[str, str]) -> None:
        self._call = call
        self._store = store
        self._earlier = earlier
        self._started_ns = time.time_ns()  # before any file is looked at

    def keep_all(self, top: str, listings: dict[str, Listing]) -> dict[str, str]:
        """Fills in the digests of the files, and returns those of the listings."""
        digests, dropped_before = {}, self._store.expired_until()
        for directory, listing in listings.items():
            relative = os.path.relpath(directory, top)
            known = checkpoints.get_listing(self._store, self._earlier.get(relative)) or {}
            for name, entry in listing.items():
                if entry.left_out:
                    continue
                keep_attributes(self._store, real := os.path.join(directory, name), entry.state)
                if entry.state.kind == "file":
                    listing[name] = self._kept(real, entry, known.get(name, entry))
            digests[relative] = checkpoints.put_listing(self._store, listing)
        # On a tight disk, the store may have made room for the last files by dropping the first.
        if self._store.expired_until() > max(dropped_before, self._started_ns / 1e9 - 1):
            raise NotKept(DISK_IS_TIGHT)
        return digests

    def _kept(self, real: str, entry: Entry, known: Entry) -> Entry:
        state = entry.state
        digest = known.state.digest if known.state._replace(digest="") == state else ""
        if digest and self._store.hold(digest, state.size):
            return known
        self._call.check()
        try:
            content = states.content_of(real, state)
        except OSError as error:
            return Entry(state, unreadable(error))
        if len(content) != state.size:
            return Entry(state, "another program was writing to it")
        if not is_settled(state.ctime_ns, self._started_ns):
            state = state._replace(ctime_ns=0)  # so it is compared by its content
        return Entry(state._replace(digest=self._store.put(content)))


def _account(
    selection: Selection, listings: dict[str, Listing]
) -> tuple[results.Coverage, list[int]]:
    """What was left out, and the sizes of the files that were kept."""
    sizes = []
    for directory, listing in listings.items():
        for name, entry in listing.items():
            real = os.path.join(directory, name)
            if entry.left_out == IGNORED:
                selection.ignored.append(shown(real, entry, selection.real))
            elif entry.left_out == HIDDEN:
                selection.hidden += 1
            elif entry.left_out:
                selection.uncovered[real] = entry.left_out
            elif entry.state.kind == "file":
                sizes.append(entry.state.size)
    return selection.coverage(), sizes
