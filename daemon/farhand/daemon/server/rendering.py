"""Results as compact text for a model. Each ends with a notice that names the host."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from itertools import accumulate

from farhand.daemon.methods.pages import HEADING_SIZE
from farhand.daemon.requests.exchange import Fields
from farhand.daemon.requests.numbered_text import numbered
from farhand.protocol import requests
from farhand.protocol.rows import grep_rows, listed_name, size_text
from farhand.worker.contract.limits import MAX_LINES
from farhand.worker.contract.shown_size import (
    MAX_SHOWN_SIZE,
    fitting_end,
    fitting_start,
    shown_size,
)

_DRY_RUN = "A dry run: nothing was changed"
Rendered = tuple[str, list[str]]  # the body, and the notices
_MAX_JOBS = 150
_MAX_HOSTS = 500
_MAX_FAILURES = 10
_MAX_NOTICE_PART_SIZE = 500  # A notice has at most seven parts that hold a name.
_MAX_MESSAGE_SIZE = 9_000  # Claude Code cuts an error at 10,000 characters.
_MAX_MESSAGE_LINES = 500
_LEFT_OUT = {
    "ignored": ("ignored", "Use all=true to include them"),
    "binary": ("binary", "Use all=true to search them"),
    "link": ("linked", "Give a link as the path to follow it"),
}


def render(method: str, request: requests.Request, result: Fields) -> str:
    if isinstance(request, requests.Hosts):
        return _hosts(result)
    result = {**result, "request": request}
    if isinstance(request, (requests.Find, requests.Grep)):
        result = {**result, "prefix": _prefix(request.path, result)}
    body, notices = _RENDERERS.get(method, _plain)(result)
    host = result.get("to_host", result["host"])
    where = f"{host}:{_name(result['path'])}" if "path" in result else host
    notice = f"[{'. '.join(_abridged(part, _MAX_NOTICE_PART_SIZE) for part in (where, *notices))}]"
    text = f"{body.removesuffix(chr(10))}\n\n{notice}" if body else notice
    return text.encode(errors="surrogateescape").decode(errors="replace")


def output_so_far(details: Fields) -> str:
    """What a command printed before it was stopped."""
    body, notices = _output(details)
    return "\n\n".join(filter(None, [body.removesuffix("\n"), *(f"[{n}]" for n in notices)]))


def fitted_message(message: str) -> str:
    """An error's message that no agent cuts again. Its end is kept, as that names the way on."""
    lines, half = message.split("\n"), _MAX_MESSAGE_LINES // 2
    if len(lines) > _MAX_MESSAGE_LINES:
        message = "\n".join([*lines[:half], "…", *lines[-half:]])
    return _abridged(message, _MAX_MESSAGE_SIZE)


def _abridged(text: str, room: int) -> str:
    if shown_size(text) <= room:
        return text
    return f"{fitting_start(text, room // 2)}…{fitting_end(text, room // 2)}"


def _name(name: str) -> str:
    """Quoted if it has a line break, or it would pass for several rows."""
    return json.dumps(name, ensure_ascii=False) if "\n" in name or "\r" in name else name


def _plain(result: Fields) -> Rendered:
    return "", ["Done"]


def _output(result: Fields) -> Rendered:
    stderr = result["stderr"] and f"[stderr]\n{result['stderr']}"
    body = "\n".join(filter(None, [result["stdout"], stderr]))
    if not result["truncated"]:
        return body, []
    notice = f"Only the end of {result['total_lines']} lines ({size_text(result['total_bytes'])})"
    if result["full_output_path"]:
        part = "Full output" if result["full_output_complete"] else "Its start"
        return body, [notice, f"{part}: read {result['full_output_path']} on this host"]
    return body, [notice]


def _bash(result: Fields) -> Rendered:
    body, notices = _output(result)
    if job := result.get("job"):
        tie = ", which ends if the connection does" * result.get("needs_link", False)
        state = f"Still running after {result['seconds']:.0f} s, so it goes on as a job{tie}"
        way_on = f"Use job with action=wait job={job} offset={result['next_offset']} for the rest"
        return body or "(no output yet)", [state, way_on, *notices]
    signal = f" (signal {result['signal']})" if result["signal"] else ""
    return body or "(no output)", [f"Exit code {result['exit_code']}{signal}", *notices]


def _read(result: Fields) -> Rendered:
    if "image" in result:
        return "", [f"Image, {result['image']['mime_type']}, {size_text(result['size'])}"]
    if result.get("binary"):
        return "", [f"Binary file, {size_text(result['size'])}", "If it is text, give its encoding"]
    first, notices = result.get("first_line", 1), []
    if "long_line_bytes" in result:
        notices.append(f"Part of line {first}, which is {size_text(result['long_line_bytes'])}")
    elif result["truncated"] or first != 1:
        total = f" of {result['total_lines']}" if "total_lines" in result else ""
        cap = " (size limit)" if result.get("truncated_by") == "bytes" else ""
        last, dash = first + result.get("lines", 1) - 1, "-" if first > 0 else " to "
        notices.append(f"Lines {first}{dash}{last}{total}{cap}")
    elif not result["size"]:
        notices.append("Empty file")
    codec = result.get("encoding")
    if result.get("undecodable"):
        notices.append(f"Not {codec or 'UTF-8'}, so \ufffd stands for some bytes")
        notices.append("Give its encoding, such as latin-1, to read or change it")
    elif codec:
        notices.append(f"Encoding {codec}")
    if "next_column" in result:
        notices.append(f"Use offset={first} column={result['next_column']} for more of the line")
    if result["next_offset"]:
        notices.append(f"Use offset={result['next_offset']} to continue")
    text = result.get("text", "")
    return numbered(text, first) if result["request"].line_numbers else text, notices


def _read_many(result: Fields) -> Rendered:
    request, sections = result["request"], []
    for path, file in zip(request.paths, result["files"], strict=True):
        if error := file.get("error"):
            body, notices = "", [f"Not read: {error['message']} [{error['code']}]"]
        else:
            body, notices = _read({**file, "request": request})
        heading = _abridged(". ".join([_name(path), *notices]), HEADING_SIZE - 10)
        sections.append(f"[{heading}]\n{body}".removesuffix("\n"))
    read = sum("error" not in file for file in result["files"])
    return "\n\n".join(sections), [f"Read {read} of {_counted(len(sections), 'file')}"]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _write(result: Fields) -> Rendered:
    if result.get("dry_run"):
        return _with_diff(result, [_DRY_RUN])
    return "", [f"{'Created' if result['created'] else 'Wrote'}, {size_text(result['size'])}"]


def _edit(result: Fields) -> Rendered:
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


def _prefix(typed: str, result: Fields) -> str:
    """What goes before a search's paths so that `read` takes them, from the same directory."""
    if typed.startswith(("file://", "@")):
        return posixpath.join(result["base"], "")
    is_file = result["base"].rstrip("/") != result["path"].rstrip("/")
    directory = posixpath.dirname(typed) if is_file else typed
    return "" if directory in (".", "./") else posixpath.join(directory, "")


def _found_path(result: Fields, path: str) -> str:
    """A name that `read` would take for the home directory or a host gets `./` before it."""
    ambiguous = not result["prefix"] and re.match(r"~|[^/]*:", path)
    return _name(f"{'./' if ambiguous else result['prefix']}{path}")


def _fitting(rows: list[str]) -> list[str]:
    """The worker caps the rows' bytes before their prefix is added, and not their number."""
    sizes = accumulate(shown_size(f"{row}\n") for row in rows[:MAX_LINES])
    return [row for row, size in zip(rows, sizes, strict=False) if size <= MAX_SHOWN_SIZE]


def _listing(result: Fields, rows: Iterator[str], noun: str) -> Rendered:
    notices = [] if result["count"] or result["truncated"] else [f"No {noun}"]
    shown = _fitting(found := list(rows))
    if len(shown) < len(found) or result.get("truncated_by") == "bytes":
        limit = f"{MAX_LINES}-line" if len(shown) == MAX_LINES else "Size"
        notices.append(f"{limit} limit reached. Narrow the path or the pattern")
    elif result["truncated"]:
        count = result["count"]
        notices.append(f"Limit of {count} {noun} reached. Use limit={2 * count} for more")
    if result.get("lines_truncated"):
        notices.append("Long lines are cut. Use read, with offset and column, to see more")
    for group in result.get("left_out", ()):
        what, way_on = _LEFT_OUT[group["reason"]]
        if what == "ignored" and isinstance(result["request"], requests.Grep):
            way_on = "Use ignored=true to include them"
        example = _found_path(result, group["example"])
        notices.append(f"Left out {group['count']} {what}, such as {example}. {way_on}")
    if result["hidden"]:
        notices.append("The policy left something out")
    if result.get("skipped"):
        first = result["skipped"][0]
        notices.append(
            f"Skipped {result['skipped_count']}, such as {_name(first['path'])}: {first['reason']}"
        )
    return "\n".join(shown), notices


def _find(result: Fields) -> Rendered:
    return _listing(result, (_found_path(result, path) for path in result["paths"]), "results")


def _with_column(match: Fields) -> Fields:
    if "column" not in match:
        return match
    return {**match, "text": f"[from column {match['column']}] {match['text']}"}


def _grep(result: Fields) -> Rendered:
    if result["request"].output != "lines":
        counted = (
            _found_path(result, file["path"]) + (f": {file['count']}" if "count" in file else "")
            for file in result["files"]
        )
        return _listing(result, counted, "matching files")
    rows = (
        f"{_found_path(result, path)}{mark}{line}{mark} {text}"
        for path, line, mark, text in grep_rows(map(_with_column, result["matches"]))
    )
    return _listing(result, rows, "matches")


def _ls(result: Fields) -> Rendered:
    return _listing(result, (_name(listed_name(entry)) for entry in result["entries"]), "entries")


def _job_state(job: Fields) -> str:
    code = "" if job["exit_code"] is None else f" with code {job['exit_code']}"
    ports = f", listening on {', '.join(map(str, job['ports'][:20]))}" if job.get("ports") else ""
    return f"Job {job['job']}: {job['state']}{code}{ports}"


def _job_output(result: Fields) -> Rendered:
    notices = [_job_state(result)]
    if result.get("ended_by") == "pattern":
        notices.append(f"The pattern matched: {result.get('matched')}")
    elif result.get("ended_by") == "quiet":
        notices.append("Its output fell quiet")
    elif result.get("ended_by") == "deadline":
        notices.append("The wait ran out, and it is still running")
    follows = getattr(result["request"], "offset", None) is not None
    if follows and result["state"] == "running" and "next_offset" in result:
        notices.append(f"Use offset={result['next_offset']} for later output")
    if result.get("truncated"):
        notices.append("Only the latest lines are shown, and logs has the others")
    if result.get("full_screen"):
        notices.append("This is its whole screen")
    elif unread := result.get("unread"):
        notices.append(f"It printed {size_text(unread)} between calls, which logs has")
    return fitting_end(result.get("text", "")), notices


def _job_screen(result: Fields) -> Rendered:
    (rows, columns), (row, column) = result["size"], result["cursor"]
    where = f"Screen of {rows} rows and {columns} columns, cursor at row {row}, column {column}"
    text = fitting_start(result["text"])
    cut = ["Its last rows are cut"] if text != result["text"] else []
    return text, [_job_state(result), where, *cut]


def _job_logs(result: Fields) -> Rendered:
    rest = "the rest" if result["truncated"] else "later output"
    notices = [_job_state(result), f"Use offset={result['next_offset']} for {rest}"]
    if result["dropped"]:
        notices.append(f"{size_text(result['dropped'])} of output was not kept")
    return result["text"], notices


def _job_row(job: Fields, asked_host: str) -> str:
    terminal = ", with a terminal" if job.get("tty") else ""
    host = f", on {job['host']}" if job.get("host", asked_host) != asked_host else ""
    return f"{_job_state(job)}{terminal}{host}: {job['command'].partition(chr(10))[0][:100]}"


def _job_list(result: Fields) -> Rendered:
    newest_first = [_job_row(job, result["host"]) for job in reversed(result["jobs"][-_MAX_JOBS:])]
    rows = _fitting(newest_first)[::-1]
    older = len(result["jobs"]) - len(rows)
    notices = [f"{older} older jobs are not shown"] if older else []
    unlisted = [f"Not listed: {'; '.join(result['unlisted'])}"] if result.get("unlisted") else []
    return "\n".join(rows), [*(notices if rows else ["No jobs"]), *unlisted]


def _forward(result: Fields) -> Rendered:
    if result["stopped"]:
        return "", [f"Port {result['port']} is no longer forwarded"]
    notices = [f"Port {result['port']} is at {result['address']} on the user's machine"]
    return "", notices + ["Nothing listens on it yet"] * (result["listening"] is False)


def _copy(result: Fields) -> Rendered:
    failed, files = result["failed"], _counted(result["files"], "file")
    notices = [f"Copied {files} from {result['host']}, {size_text(result['bytes'])}"]
    if result["unchanged"]:
        notices.append(f"{result['unchanged']} had the same content already")
    if result["hidden"]:
        notices.append("The policy left something out")
    if failed:
        notices.append(f"{len(failed)} failed")
    rows = (f"{_name(row['path'])}: {row['reason']}" for row in failed[:_MAX_FAILURES])
    return fitted_message("\n".join(rows)), notices


def _workspace(result: Fields) -> Rendered:
    rows = [_abridged(_name(f"{name}={value}"), 300) for name, value in result["env"].items()]
    notices = ["This is your working directory", f"User {result['user']} on {result['system']}"]
    return "\n".join(_fitting(rows)), notices


def _host_row(name: str, known: Fields) -> str:
    facts = [
        known.get("user") and f"user {known['user']}",
        known.get("cwd") and f"in {known['cwd']}",
        known.get("system") or known.get("problem") or "not connected",
    ]
    return _abridged(_name(f"{name}: {', '.join(filter(None, facts))}"), 500) if known else name


def _hosts(result: Fields) -> str:
    names, details = result["hosts"], result.get("details", {})
    default = result["default"] if result["default_allowed"] else None
    if not names:
        return "[No hosts. The user can name some in the ssh config, or with `farhand mcp --hosts`]"
    ordered = list(dict.fromkeys([*details, *names]))[:_MAX_HOSTS]
    rows = _fitting([_host_row(name, details.get(name, {})) for name in ordered])
    notices = [f"Default: {default}" if default else "No default: always give host"]
    if more := len(names) - len(rows):
        notices.append(f"{more} more hosts are not shown, and can be used by name")
    if any(not {"system", "problem"} & known.keys() for known in details.values()):
        notices.append("Give host to connect to one and learn more")
    text = "\n".join([*rows, "", f"[{'. '.join(notices)}]"])
    return text.encode(errors="surrogateescape").decode(errors="replace")


_RENDERERS: dict[str, Callable[[Fields], Rendered]] = {
    "bash": _bash,
    "read": _read,
    "read_many": _read_many,
    "copy": _copy,
    "workspace": _workspace,
    "write": _write,
    "edit": _edit,
    "find": _find,
    "grep": _grep,
    "ls": _ls,
    "forward": _forward,
    "job_logs": _job_logs,
    "job_screen": _job_screen,
    "job_list": _job_list,
    "job_remove": lambda result: ("", [f"Job {result['job']}: removed"]),
    **dict.fromkeys(("job_start", "job_send", "job_wait", "job_kill"), _job_output),
}
