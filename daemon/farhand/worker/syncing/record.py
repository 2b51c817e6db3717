"""The record of the last sync: what syncs have put in a directory, or found right there.

It is kept on the destination's host and found by the directory's resolved path. So all who sync to
it through one account share it, from whichever machine, and whichever directory above it they name.
A name is entered after its commit. If that entry is lost, the file counts as somebody else's,
unless it is what the source holds.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from farhand.worker.calls.call import Call
from farhand.worker.contract.files import CHANGED_SINCE_SYNC

from .tables import Table

if TYPE_CHECKING:
    from farhand.protocol.results import Kind


def record_of(call: Call, directory: str) -> Table:
    return Table(call, "synced", directory)


def row_for(kind: Kind, mode: int, *versions: str) -> list[Any]:
    """`mode` is the source's. Any of the `versions` identifies the content."""
    return [kind, mode, *versions]


def mode_in(row: list[Any] | None) -> int | None:
    return row[1] if row and len(row) > 1 and isinstance(row[1], int) else None


def digest_in(row: list[Any] | None, kind: Kind) -> str | None:
    return str(row[2])[:64] if row and len(row) > 2 and row[0] == kind else None


def objection(row: list[Any] | None, kind: Kind, *versions: str) -> str | None:
    """Why something of that kind, with those versions, is not a sync's to replace or remove."""
    if row is None:
        return "no sync put it at the destination"
    same = row[:1] == [kind] and any(version in row[2:] for version in versions)
    return None if same else CHANGED_SINCE_SYNC


def enter(call: Call, rows: Mapping[str, list[Any] | None]) -> None:
    """`rows` are by resolved path. None is for a name that has been removed."""
    by_directory: dict[str, dict[str, list[Any] | None]] = defaultdict(dict)
    for real, row in rows.items():
        directory, name = os.path.split(real)
        by_directory[directory][name] = row
    for directory, changes in by_directory.items():
        record_of(call, directory).update(changes)
