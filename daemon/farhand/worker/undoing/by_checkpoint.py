"""Selecting all that differs from a checkpoint, whatever changed it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call
from farhand.worker.calls.paths import locate
from farhand.worker.contract.files import is_within
from farhand.worker.history import states
from farhand.worker.history.exclusions import is_hidden, unreadable
from farhand.worker.history.states import ABSENT, State
from farhand.worker.history.store import Store
from farhand.worker.search.ignore_rules import Rules

from . import checkpoints
from .checkpoints import HIDDEN, IGNORED, Checkpoint, Entry, Listing
from .selection import Item, Selection
from .timeline import applies_here
from .tree import Tree, shown

if TYPE_CHECKING:
    from farhand.worker.contract import operations

_NOTHING = Entry(ABSENT)
_MAX_OFFERED = 10


def select_since_checkpoint(call: Call, store: Store, request: operations.Choose) -> Selection:
    checkpoint = find_checkpoint(call, store, request)
    selection = Selection(checkpoint.path, checkpoint.path)
    if request.path is not None:
        # A link within the checkpoint stands for itself, since a command may have just made it.
        named = locate(call, request.path, follow=False)
        if not is_within(named.real, checkpoint.path):
            named = locate(call, request.path)
        if is_within(named.real, checkpoint.path):
            selection = Selection(*named)
    _Comparison(call, store, checkpoint, selection).run()
    selection.items.sort(key=lambda item: item.path)
    return selection


def find_checkpoint(call: Call, store: Store, request: operations.Choose) -> Checkpoint:
    """A name can be in use for several directories. Of those around the path, the nearest wins."""
    applies, path = applies_here(call, store), request.path or "."
    real, link = (locate(call, path, follow=follow).real for follow in (True, False))
    known = [
        each
        for each in checkpoints.newest_first(store)
        if applies(each.origin, each.path) and not is_hidden(call, each.path)
    ]
    named = [each for each in known if each.name == request.to]
    if around := [each for each in named for at in (real, link) if is_within(at, each.path)]:
        return max(around, key=lambda each: len(each.path))
    named = [each for each in named if request.path is None or is_within(each.path, real)]
    if len(named) == 1:
        return named[0]
    offer = ", ".join(f"{each.name} of {each.path}" for each in (named or known)[:_MAX_OFFERED])
    if named:
        raise FarhandError("invalid_request", f"give the directory too, as there are {offer}")
    where = f" of {real}" * (request.path is not None)
    offer = f"; the latest are {offer}" if offer else ""
    raise FarhandError("not_found", f"the history has no checkpoint {request.to}{where}{offer}")


class _Comparison:
    """Walks the checkpoint and the directory together, as far as the selection is about them."""

    def __init__(
        self, call: Call, store: Store, checkpoint: Checkpoint, selection: Selection
    ) -> None:
        self._call = call
        self._store = store
        self._checkpoint = checkpoint
        self._scope = selection.real
        self._selection = selection
        self._listings = checkpoint.listings(store)
        self._tree = Tree(call, store, checkpoint.path)
        self._waiting: list[tuple[str, State, State, Rules | None]] = []  # directories to enter

    def run(self) -> None:
        top = self._checkpoint.path
        if self._call.system.resolve(os.path.dirname(top)) != os.path.dirname(top):
            raise FarhandError("stale", f"a directory above {top} has since become a link")
        now = states.look_at(self._call.system, top)
        self._waiting.append((top, self._checkpoint.top, now, None))
        while self._waiting:
            self._enter(*self._waiting.pop())

    def _enter(self, real: str, earlier: State, now: State, outer: Rules | None) -> None:
        """At least one of the two states is a directory."""
        before: Listing | None = {}
        if earlier.kind == "directory":
            digest = self._listings.get(os.path.relpath(real, self._checkpoint.path))
            before = checkpoints.get_listing(self._store, digest)
        if before is None:
            self._selection.uncovered[real] = "this part of the checkpoint has expired"
            return
        present: Listing = {}
        if now.kind == "directory":
            kept = [name for name, entry in before.items() if entry.left_out != IGNORED]
            try:
                present, outer = self._tree.list(real, outer, always=kept)
            except OSError as error:
                self._selection.uncovered[real] = unreadable(error)
                return
            if earlier.kind != "directory" and ".git" in present:
                self._selection.uncovered[real] = "it is a new repository"
                return
        self._add_if_changed(real, earlier, now)
        for name in before.keys() | present.keys():
            path = os.path.join(real, name)
            if is_within(path, self._scope) or is_within(self._scope, path):
                self._compare(path, before.get(name, _NOTHING), present.get(name, _NOTHING), outer)

    def _compare(self, real: str, earlier: Entry, now: Entry, rules: Rules | None) -> None:
        selection, reason = self._selection, earlier.left_out or now.left_out
        if now.left_out == HIDDEN or is_hidden(self._call, real):
            selection.hidden += 1
        elif reason == IGNORED:
            if real == self._scope:
                selection.uncovered[real] = "it is ignored"
            entry = now if now.left_out else earlier
            selection.ignored.append(shown(real, entry, self._checkpoint.path))
        elif reason:
            if earlier.state != now.state or now.state.kind in ("directory", "unknown"):
                selection.uncovered[real] = reason
        elif "directory" in (earlier.state.kind, now.state.kind):
            self._waiting.append((real, earlier.state, now.state, rules))
        else:
            self._add_if_changed(real, earlier.state, now.state)

    def _add_if_changed(self, real: str, earlier: State, now: State) -> None:
        if now == earlier._replace(digest="") or not is_within(real, self._scope):
            return
        try:
            if (now.kind, now.size) == (earlier.kind, earlier.size) and earlier.digest:
                self._call.check()
                now = states.with_digest(real, now)
        except OSError as error:
            self._selection.uncovered[real] = unreadable(error)
            return
        if not states.same(earlier, now):
            self._selection.items.append(Item(real, earlier, now))
