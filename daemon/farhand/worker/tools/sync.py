"""Both sides of a sync. Content moves as it does in a copy."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.failures import attempt
from farhand.worker.calls.paths import locate
from farhand.worker.commit.mutation import begin_mutation
from farhand.worker.commit.target import files_locked
from farhand.worker.contract.files import CHANGED_SINCE_SYNC, is_within
from farhand.worker.history.recording import recording
from farhand.worker.history.states import ABSENT
from farhand.worker.syncing.comparison import Comparison, large_version
from farhand.worker.syncing.digests import digest_of, digest_of_link, stamp_of
from farhand.worker.syncing.record import enter, record_of, row_for
from farhand.worker.system.primitives import kind_of
from farhand.worker.system.versions import version_of_bytes

from .destination import destination_of, is_source, open_directory_of_own, outcomes_of, write_batch

if TYPE_CHECKING:
    from farhand.protocol.results import Kind
    from farhand.worker.contract import copy_operations, operations, sync_operations


@implements(lambda: sync_operations.SYNC_LIST)
def sync_list(call: Call, request: sync_operations.List) -> sync_operations.ListSummary:
    from farhand.worker.syncing.source_tree import Listing

    return Listing(call, request).send()


@implements(lambda: sync_operations.SYNC_LACKS)
def sync_lacks(call: Call, request: sync_operations.Lacks) -> sync_operations.Lacking:
    from farhand.worker.syncing.source_tree import SourceTree

    return {"lacks": SourceTree(call, request).lacks(request.entries)}


@implements(lambda: sync_operations.SYNC_COMPARE)
def sync_compare(call: Call, request: sync_operations.Compare) -> sync_operations.Compared:
    root = request.root or ""
    if request.place is not None:
        root = _root(call, request.place, is_tree=request.entries[0][1] == "directory")
    return {"root": root, "differences": Comparison(call, request, root).run()}


def _root(call: Call, place: sync_operations.Place, *, is_tree: bool) -> str:
    """A tree takes the destination's own name. A file goes where cp would put it."""
    source = place.source_real
    root = destination_of(call, place.path, "" if is_tree else place.source_name, is_tree)
    found = call.system.stat_or_none(root)
    wanted = "directory" if is_tree else "file"
    if found is not None and kind_of(found.mode) != wanted:
        raise FarhandError("wrong_type", f"{root} is not a {wanted}")
    overlap = is_within(root, source) or (place.deletes and is_within(source, root))
    if overlap and is_source(call, source, place.source_identity):
        raise FarhandError(
            "invalid_request", f"cannot sync {source} to {root}: one holds the other"
        )
    return root


@implements(lambda: sync_operations.SYNC_WRITE)
def sync_write(call: Call, request: copy_operations.Batch) -> copy_operations.Outcomes:
    rows: dict[str, list[Any] | None] = {}
    # The record wants the source's modes, which are taken before the commit applies a umask.
    modes = {file.path: file.mode.bits if file.mode else 0 for file in request.files}

    def landed(real: str, file: copy_operations.Copied) -> None:
        if file.target is None:
            rows[real] = row_for("file", modes[file.path], version_of_bytes(file.data))
        else:
            rows[real] = row_for("symlink", 0, digest_of_link(file.target))

    try:
        return write_batch(call, request, landed)
    finally:
        enter(call, rows)


@implements(lambda: sync_operations.SYNC_NOTE)
def sync_note(call: Call, request: sync_operations.Note) -> operations.NoResult:
    """Enter a file in the record that was committed by itself."""
    real = locate(call, request.path, write=True).real
    enter(call, {real: row_for("file", request.mode, *request.versions)})
    return {}


@implements(lambda: sync_operations.SYNC_REMOVE)
def sync_remove(call: Call, request: sync_operations.Removal) -> copy_operations.Outcomes:
    """Remove files, links and empty directories. A name that is gone already counts as removed."""
    removed: dict[str, list[Any] | None] = {}

    def remove(real: str, kind: Kind, version: str | None) -> None:
        call.check()
        if locate(call, real, write=True, follow=False).real != real:
            raise FarhandError("stale", CHANGED_SINCE_SYNC)  # a link has been put on the way
        call.guard.check_tree(real)
        _remove(call, real, kind, version)
        mutation.changed_directory(real)
        removed[real] = None

    try:
        with begin_mutation(call, *(real for real, _, _ in request.entries)) as mutation:
            mutation.record(intent="repeatable")
            problems = [attempt(partial(remove, *entry)) for entry in request.entries]
            mutation.result = outcomes = outcomes_of(problems)
    finally:
        enter(call, removed)
    return outcomes


def _remove(call: Call, real: str, kind: Kind, version: str | None) -> None:
    system, parent = call.system, os.path.dirname(real)
    with files_locked(call, real):
        found = system.stat_or_none(real, follow=False)
        if found is None:
            return
        if version is not None:
            there = large_version(call, real, found) or digest_of(call, real, found)
            is_still = stamp_of(system.stat(real, follow=False)) == stamp_of(found)
            if (kind_of(found.mode), there) != (kind, version) or not is_still:
                raise FarhandError("stale", CHANGED_SINCE_SYNC)
        open_directory_of_own(call, parent, system.stat(parent))
        with recording(call, {real: ABSENT}):
            (system.rmdir if kind == "directory" else system.unlink)(real)
        if kind == "directory":
            record_of(call, real).remove()
