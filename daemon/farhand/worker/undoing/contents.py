"""Finding the content that a recorded state stands for."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import partial

from farhand.protocol.errors import FarhandError
from farhand.worker.calls import changes
from farhand.worker.calls.call import Call
from farhand.worker.history import states
from farhand.worker.history.states import State
from farhand.worker.history.store import Store

from .selection import Item


def state_now(call: Call, item: Item) -> State:
    """In a form that can be compared with both of the item's."""
    now = states.look_at(call.system, item.path)
    sizes = [state.size for state in (item.earlier, item.expected) if state.digest]
    if now.kind == "file" and now.size in sizes and os.access(item.path, os.R_OK):
        return states.with_digest(item.path, now)
    return now


def restorable(
    call: Call, store: Store, state: State, on_disk: Iterable[tuple[str, State]] = ()
) -> changes.State | None:
    """The state with its content, from the store or one of these files. None if none has it."""
    owner = None if state.uid < 0 else (state.uid, state.gid)
    if state.kind == "absent":
        return changes.NOTHING
    if state.kind == "directory":
        return changes.State("directory", None, state.mode, owner)
    if state.kind == "symlink":
        return changes.State("symlink", os.fsencode(state.target), None, owner)
    if state.kind != "file":
        return None
    for path, now in on_disk:
        if states.same_content(state, now):
            return changes.State("file", partial(call.system.open, path), state.mode, owner)
    if state.digest and store.get(state.digest) is not None:
        return changes.State("file", partial(_stored, store, state.digest), state.mode, owner)
    return None


def _stored(store: Store, digest: str) -> bytes:
    """It is read again when it is needed, so that only one content is in memory at a time."""
    if (content := store.get(digest)) is None:
        raise FarhandError("busy", "part of the history has just expired; try again")
    return content


def why_missing(item: Item) -> str:
    if item.not_kept:
        return f"not kept: {item.not_kept}"
    if item.earlier.digest:
        return "its earlier content has expired"
    return "not kept: it was only moved, and has been changed since"
