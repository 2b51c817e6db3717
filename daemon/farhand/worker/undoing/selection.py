"""What a selector hands to `diff` or `undo`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call
from farhand.worker.history import states
from farhand.worker.history.records import Author
from farhand.worker.history.states import State
from farhand.worker.history.store import NotKept, Store, store_of

if TYPE_CHECKING:
    from farhand.protocol import results

_MAX_LISTED = 1000
_MAX_EXAMPLES = 5


def open_store(call: Call) -> Store:
    try:
        return store_of(call.machine)
    except NotKept as reason:
        raise FarhandError("invalid_request", str(reason)) from None


class Item(NamedTuple):
    """One path that differs from what it was."""

    path: str  # resolved, but for a final link
    earlier: State  # what an undo brings back
    expected: State  # what must be there now, or else somebody has changed it since
    renamed_from: str = ""  # the item whose `earlier` has become this one's `expected`
    not_kept: str = ""  # why the store has no copy of `earlier`, if it never had one
    # The stretches of selected changes, if other changes lie between them.
    runs: tuple[tuple[State, State], ...] = ()
    changed_by: str = ""  # who else has changed it, if the history knows

    def disturbance(self, now: State) -> str | None:
        """The rest of a sentence about the file, if an undo would destroy somebody's work."""
        by = self.changed_by or "a command or another program"
        is_mode = self.earlier.kind == "directory" and not states.same_mode(self.expected, now)
        if is_mode or not states.untouched(self.expected, now):
            return f"has been changed since, by {by}"
        return f"was also changed in between, by {by}" if self.runs else None


class Selection:
    def __init__(self, path: str, real: str) -> None:
        self.path = path  # that was asked about
        self.real = real
        self.items: list[Item] = []
        self.uncovered: dict[str, str] = {}  # why, by path
        self.changes: list[Author] = []  # oldest first
        self.hidden = 0  # the paths that the policy leaves out
        self.ignored: list[str] = []  # by a checkpoint, as paths from its top
        self.expired_until: float | None = None  # if what was asked for may reach back before it

    def base(self, call: Call) -> str:
        """The directory that was asked about, or the nearest above it that holds every item."""
        is_directory = states.look_at(call.system, self.real).kind == "directory"
        own = self.real if is_directory else os.path.dirname(self.real)
        inside = [item for item in self.items if item.path != own]
        return os.path.commonpath([own, *(os.path.dirname(item.path) for item in inside)])

    def coverage(self) -> results.Coverage:
        uncovered = sorted(self.uncovered.items())[:_MAX_LISTED]
        shallowest = sorted(self.ignored, key=lambda name: (name.count("/", 0, -1), name))
        return {
            "path": self.path,
            "uncovered": [{"path": path, "reason": reason} for path, reason in uncovered],
            "uncovered_count": len(self.uncovered),
            "hidden": self.hidden,
            "ignored": len(self.ignored),
            "ignored_examples": shallowest[:_MAX_EXAMPLES],
        }

    def result(self, base: str, report: results.ChangeReport) -> results.UndoResult:
        changes: list[results.KeptChange] = [
            {
                "change": by.change,
                "time": by.time,
                "client": by.client,
                "name": by.name,
                "method": by.method,
            }
            for by in self.changes[-_MAX_LISTED:]
        ]
        files, cut = report["files"], report["diff_truncated"]
        result: results.UndoResult = {
            **self.coverage(),  # type: ignore[typeddict-item]
            "base": base,
            "diff": report["diff"],
            "diff_truncated": cut,
            "truncated": cut
            or max(len(files), len(self.changes), len(self.uncovered)) > _MAX_LISTED,
            "files": files[:_MAX_LISTED],
            "count": len(files),
            "changes": changes,
        }
        if self.expired_until is not None:
            result["expired_until"] = self.expired_until
        return result
