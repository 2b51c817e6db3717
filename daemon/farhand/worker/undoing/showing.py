"""Showing a selection as a diff."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from farhand.worker.calls import changes
from farhand.worker.calls.call import Call
from farhand.worker.calls.changes import Change
from farhand.worker.contract.limits import MAX_BYTES, MAX_FULL_DIFF_BYTES, MAX_LINES
from farhand.worker.contract.shown_size import shown_size
from farhand.worker.history import states
from farhand.worker.history.states import State
from farhand.worker.history.store import Store
from farhand.worker.text.git_diff import report_changes

from .contents import restorable, state_now, why_missing
from .selection import Item, Selection

if TYPE_CHECKING:
    from farhand.protocol import results
    from farhand.worker.contract import operations


def show(
    call: Call, store: Store, selection: Selection, request: operations.Choose
) -> results.DiffResult:
    """One client's changes are shown in several parts where others' lie between them."""
    apart = request.client is not None or request.owner is not None
    sides = _Sides(call, store, selection)
    rounds: list[list[Change]] = [[]]  # each names a path at most once
    for item in selection.items:
        call.check()
        runs = item.runs if apart and item.runs else ((item.earlier, item.expected),)
        shown = list(sides.changes(item, runs))
        rounds += [[] for _ in range(len(shown) - len(rounds))]
        for one_round, change in zip(rounds, shown):
            one_round.append(change)
        # A single change is what it was, whatever has happened since.
        if request.change is None and (news := item.disturbance(sides.now[item.path])):
            selection.uncovered.setdefault(item.path, f"it {news}")
    rounds[0] = _with_renames(rounds[0], selection)
    base, full = selection.base(call), not request.render
    report = report_changes(rounds[0], base, call.check, full=full)
    for later in rounds[1:]:
        more = report_changes(later, base, call.check, full=full)
        diff = report["diff"] + more["diff"]
        if not _fits(diff, full=full):
            report["diff_truncated"] = True
            break
        report["diff"] = diff
        report["diff_truncated"] |= more["diff_truncated"]
        _add_counts(report["files"], more["files"])
    return selection.result(base, report)


def _fits(diff: str, *, full: bool) -> bool:
    if full:
        return len(diff) <= MAX_FULL_DIFF_BYTES
    return shown_size(diff) <= MAX_BYTES and diff.count("\n") <= MAX_LINES


def _add_counts(rows: list[results.ChangedFile], more: list[results.ChangedFile]) -> None:
    by_path = {row["path"]: row for row in rows}
    for extra in more:
        if (row := by_path.get(extra["path"])) is None:
            rows.append(extra)
        elif "added" in row and "added" in extra:
            row["added"] += extra["added"]
            row["removed"] += extra["removed"]


class _Sides:
    def __init__(self, call: Call, store: Store, selection: Selection) -> None:
        self._call = call
        self._store = store
        self._selection = selection
        self._moved_to = {item.renamed_from: item.path for item in selection.items}
        self.now = {item.path: state_now(call, item) for item in selection.items}

    def changes(self, item: Item, runs: tuple[tuple[State, State], ...]) -> Iterator[Change]:
        paths = filter(None, (item.path, self._moved_to.get(item.path)))
        on_disk = [(path, self.now[path]) for path in paths]
        for before, after in runs:
            old, new = (restorable(self._call, self._store, s, on_disk) for s in (before, after))
            if before.kind == "file" and states.same_content(before, after):
                old, new = (
                    changes.State("file", b"", before.mode),
                    changes.State("file", None, after.mode),
                )
            if old is None:
                self._selection.uncovered[item.path] = why_missing(item)
            elif new is None:
                self._selection.uncovered[item.path] = "its new content has been replaced since"
            else:
                yield Change(item.path, old, new)


def _with_renames(shown: list[Change], selection: Selection) -> list[Change]:
    """A file that was only moved is not read."""
    items = {item.path: item for item in selection.items if not item.runs}
    paths = {change.path for change in shown}

    def linked(change: Change) -> Change:
        item = items.get(change.path)
        source = None if item is None else items.get(item.renamed_from)
        if item is None or source is None or source.path not in paths:
            return change
        if change.new.kind != source.earlier.kind or change.new.content is None:
            return change
        if states.same_content(source.earlier, item.expected):
            change = change._replace(new=changes.State(change.new.kind, None, change.new.mode))
        return change._replace(moved_from=source.path)

    return list(map(linked, shown))
