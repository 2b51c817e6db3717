"""Changes to files: those just made, and those in the history."""

from farhand.daemon.requests.exchange import Fields
from farhand.daemon.server.displays.text import (
    Rendered,
    abridged,
    counted,
    fitted_message,
    fitting_rows,
    quoted,
)
from farhand.protocol.rows import size_text
from farhand.worker.contract.shown_size import fitting_start

_DRY_RUN = "A dry run: nothing was changed"
_MAX_ROWS, _ROW_SIZE = 50, 300
_LISTED_CHANGES = 15


def write(result: Fields) -> Rendered:
    if result.get("dry_run"):
        return _with_diff(result, [_DRY_RUN])
    return "", [f"{'Created' if result['created'] else 'Wrote'}, {size_text(result['size'])}"]


def edit(result: Fields) -> Rendered:
    notices = [f"Replaced {result['replacements']} text{'s' * (result['replacements'] != 1)}"]
    if result.get("dry_run"):
        notices = [_DRY_RUN]
    if result["folded"]:
        indices = ", ".join(map(str, result["folded"][:20]))
        notices.append(f"Edit {indices} matched only with quotes, dashes or spaces evened out")
    return _with_diff(result, notices)


def _with_diff(result: Fields, notices: list[str]) -> Rendered:
    whole = result.get("diff", "")
    diff = fitting_start(whole)  # The worker does not cut the path in its header.
    if result.get("diff_truncated") or diff != whole:
        notices.append("The diff is cut short")
    return diff, notices


def copy(result: Fields) -> Rendered:
    failed, files = result["failed"], counted(result["files"], "file")
    notices = [f"Copied {files} from {result['host']}, {size_text(result['bytes'])}"]
    if result["unchanged"]:
        notices.append(f"{result['unchanged']} had the same content already")
    if result["hidden"]:
        notices.append("The policy left something out")
    if failed:
        notices.append(f"{len(failed)} failed")
    rows = _some([f"{quoted(row['path'])}: {row['reason']}" for row in failed])
    return fitted_message("\n".join(rows)), notices


def patch(result: Fields) -> Rendered:
    """The model wrote the change, so it is shown only what became of each file."""
    notes = _some(result["notes"])
    if result["dry_run"]:
        return _diff_then(result, notes, [_DRY_RUN])
    rows = _some([_file_row(file) for file in result["files"]])
    return "\n".join([*rows, *notes]), [f"Changed {counted(len(result['files']), 'file')}"]


def diff(result: Fields) -> Rendered:
    changes = [f"{change['change']} {change['method']}" for change in result["changes"]]
    notices = [f"{counted(result['count'], 'file')} changed" if result["count"] else "No changes"]
    if changes:
        notices.append(f"Changes, newest first: {', '.join(changes[: -_LISTED_CHANGES - 1 : -1])}")
    if len(changes) > _LISTED_CHANGES:
        notices.append(f"{len(changes) - _LISTED_CHANGES} are older")
    return _diff_then(result, _uncovered(result), [*notices, *_about_history(result)])


def undo(result: Fields) -> Rendered:
    notices = _about_history(result)
    if result["request"].forget:
        return "", ["Its history is erased"]
    if result["request"].dry_run:
        return _diff_then(result, _uncovered(result), [_DRY_RUN, *notices])
    rows = [*_some([_file_row(file) for file in result["files"]]), *_uncovered(result)]
    if result["count"]:
        ids = ", ".join(change["change"] for change in result["changes"][-_LISTED_CHANGES:])
        done = f"Took back {ids}, in {counted(result['count'], 'file')}"
        notices[:0] = [done, "Another undo would redo it; give change to go further back"]
    return "\n".join(rows), notices if result["count"] else ["Nothing was changed", *notices]


def _file_row(file: Fields) -> str:
    source = f" from {quoted(file['old_path'])}" if "old_path" in file else ""
    lines = (
        f" (+{file.get('added', 0)} -{file.get('removed', 0)})"
        if file.get("added") or file.get("removed")
        else ""
    )
    return f"{file['action']} {quoted(file['path'])}{source}{lines}"


def _uncovered(result: Fields) -> list[str]:
    return _some([f"Not covered: {quoted(r['path'])}: {r['reason']}" for r in result["uncovered"]])


def _about_history(result: Fields) -> list[str]:
    notices = ["The policy left something out"] * bool(result["hidden"])
    if result["count"] and result.get("base", result["path"]) != result["path"]:
        notices.append(f"Names start from {quoted(result['base'])}")
    return notices + ["Older changes may have expired"] * ("expired_until" in result)


def _some(rows: list[str]) -> list[str]:
    shown = [abridged(row, _ROW_SIZE) for row in rows[:_MAX_ROWS]]
    return shown + [f"and {len(rows) - _MAX_ROWS} more"] * (len(rows) > _MAX_ROWS)


def _diff_then(result: Fields, rows: list[str], notices: list[str]) -> Rendered:
    """The rows come after the diff, but it is the diff that gives way."""
    lines = result["diff"].removesuffix("\n").split("\n") if result["diff"] else []
    fitting = fitting_rows([*rows, *lines])[len(rows) :]
    if len(fitting) < len(lines) or result.get("diff_truncated"):
        notices = [*notices, "The diff is cut short. Ask about fewer files to see the rest"]
    return "\n".join([*fitting, *rows]), notices
