"""The patch tool."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.changes import Change
from farhand.worker.calls.paths import locate
from farhand.worker.commit.present import Present
from farhand.worker.commit.transaction import Plan, transact
from farhand.worker.contract.diff_parser import names_in, parse_diff
from farhand.worker.contract.files import ancestors, is_within
from farhand.worker.patching.by_diff import apply_diffs, locate_names
from farhand.worker.patching.by_edits import apply_files, locate_files
from farhand.worker.patching.tree import Tree
from farhand.worker.system.primitives import kind_of
from farhand.worker.text.git_diff import report_changes
from farhand.worker.text.line_differences import plural

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results

_MAX_NOTES = 100


@implements(lambda: methods.PATCH)
def patch(call: Call, request: requests.Patch) -> results.PatchResult:
    top = locate(call, request.path)
    if kind_of(call.system.stat(top.real).mode) != "directory":
        raise FarhandError("wrong_type", f"{top.path} is not a directory")
    if request.diff is None:
        named = locate_files(call, top.path, request.files)
    else:
        diffs = parse_diff(request.diff, request.strip)
        named = list(locate_names(call, top, names_in(diffs)).items())
    reals = [real for _, real in named]

    def plan_for(present: Mapping[str, Present]) -> Plan[results.PatchResult]:
        tree = Tree(present, {real: name for name, real in named})
        if request.diff is None:
            apply_files(call, tree, request.files, reals)
        else:
            tree.notes += _left_out(request.diff)
            apply_diffs(call, tree, diffs, dict(named))
        changes = tree.changes()
        full = request.dry_run and not request.render
        report = report_changes(changes, top.real, call.check, full=full)
        result: results.PatchResult = {
            "files": report["files"],
            "diff": report["diff"],
            "diff_truncated": report["diff_truncated"],
            "path": top.path,
            "dry_run": request.dry_run,
            "notes": tree.notes[:_MAX_NOTES],
        }
        return Plan(changes, result, () if request.diff is None else _emptied(changes, top.real))

    return transact(call, reals, plan_for, dry_run=request.dry_run)


def _left_out(diff: bytes) -> list[str]:
    count = diff.startswith(b"Only in ") + diff.count(b"\nOnly in ")
    advice = "`diff -N` includes such files"
    return [f"{plural(count, 'line')} saying `Only in` had no effect; {advice}"] * bool(count)


def _emptied(changes: Sequence[Change], top: str) -> list[str]:
    """A diff cannot mention a directory, so, as with git, one goes when its last file does."""
    left, filled = (
        {above for c in changes if (c.new.kind is None) == goes for above in ancestors(c.path)}
        for goes in (True, False)
    )
    changed = {change.path for change in changes}
    beneath = (path for path in left - filled - {top, ""} if is_within(path, top))
    return sorted((p for p in beneath if changed.isdisjoint([p, *ancestors(p)])), reverse=True)
