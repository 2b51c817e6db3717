"""Results as compact text for a model. Each ends with a notice that names the host."""

import json
from collections.abc import Callable, Iterator
from shlex import quote

from farhand.daemon.requests.exchange import Fields
from farhand.protocol.rows import grep_rows, listed_name, size_text
from farhand.worker.contract.limits import MAX_BYTES

Rendered = tuple[str, list[str]]  # the body, and the notices


def render(method: str, result: Fields) -> str:
    body, notices = _RENDERERS.get(method, _plain)(result)
    where = f"{result['host']}:{_name(result['path'])}" if "path" in result else result["host"]
    notice = f"[{'. '.join([where, *notices])}]"
    text = f"{body.removesuffix(chr(10))}\n\n{notice}" if body else notice
    return text.encode(errors="surrogateescape").decode(errors="replace")


def output_so_far(details: Fields) -> str:
    """What a command printed before it was stopped."""
    body, notices = _output(details)
    return "\n\n".join(filter(None, [body.removesuffix("\n"), *(f"[{n}]" for n in notices)]))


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
    signal = f" (signal {result['signal']})" if result["signal"] else ""
    return body or "(no output)", [f"Exit code {result['exit_code']}{signal}", *notices]


def _read(result: Fields) -> Rendered:
    if "image" in result:
        return "", [f"Image, {result['image']['mime_type']}, {size_text(result['size'])}"]
    first = result.get("first_line", 1)
    if "long_line_bytes" in result:
        command = f"sed -n {first}p {quote(result['path'])} | head -c {MAX_BYTES}"
        notices = [f"Line {first} is {size_text(result['long_line_bytes'])}, over the limit"]
        notices.append(f"Use bash: {command}")
    elif result["truncated"] or first > 1:
        total = f" of {result['total_lines']}" if "total_lines" in result else ""
        cap = f" ({size_text(MAX_BYTES)} limit)" if result.get("truncated_by") == "bytes" else ""
        notices = [f"Lines {first}-{first + result.get('lines', 1) - 1}{total}{cap}"]
    else:
        notices = [] if result["size"] else ["Empty file"]
    if result.get("text", "").startswith("\ufffd\ufffd") and "\0" in result["text"][:8]:
        notices.append("The file seems to be UTF-16. Use bash: iconv -f utf-16")
    if result["next_offset"]:
        notices.append(f"Use offset={result['next_offset']} to continue")
    return result.get("text", ""), notices


def _write(result: Fields) -> Rendered:
    return "", [f"{'Created' if result['created'] else 'Wrote'}, {size_text(result['size'])}"]


def _edit(result: Fields) -> Rendered:
    notices = [f"Replaced {result['replacements']} text{'s' * (result['replacements'] != 1)}"]
    if result["folded"]:
        indices = ", ".join(map(str, result["folded"][:20]))
        notices.append(f"Edit {indices} matched only with quotes, dashes or spaces evened out")
    if result["diff_truncated"]:
        notices.append("The diff is cut short")
    return result["diff"], notices


def _listing(result: Fields, rows: Iterator[str], noun: str) -> Rendered:
    notices = [] if result["count"] or result["truncated"] else [f"No {noun}"]
    if result.get("truncated_by") == "limit":
        count = result["count"]
        notices.append(f"Limit of {count} {noun} reached. Use limit={2 * count} for more")
    elif result["truncated"]:
        notices.append(f"{size_text(MAX_BYTES)} limit reached. Narrow the path or the pattern")
    if result.get("lines_truncated"):
        notices.append("Long lines are cut. Use read to see them whole")
    if result["hidden"]:
        notices.append("The policy left something out")
    if result.get("skipped"):
        first = result["skipped"][0]
        notices.append(
            f"Skipped {result['skipped_count']}, such as {_name(first['path'])}: {first['reason']}"
        )
    return "\n".join(rows), notices


def _grep(result: Fields) -> Rendered:
    rows = (
        f"{_name(path)}{mark}{line}{mark} {text}"
        for path, line, mark, text in grep_rows(result["matches"])
    )
    return _listing(result, rows, "matches")


def _ls(result: Fields) -> Rendered:
    return _listing(result, (_name(listed_name(entry)) for entry in result["entries"]), "entries")


def _job_state(job: Fields) -> str:
    code = "" if job["exit_code"] is None else f" with code {job['exit_code']}"
    return f"Job {job['job']}: {job['state']}{code}"


def _job_logs(result: Fields) -> Rendered:
    rest = "the rest" if result["truncated"] else "later output"
    notices = [_job_state(result), f"Use offset={result['next_offset']} for {rest}"]
    if result["dropped"]:
        notices.append(f"{size_text(result['dropped'])} of output was not kept")
    return result["text"], notices


def _job_list(result: Fields) -> Rendered:
    jobs = result["jobs"][-200:]
    rows = (f"{_job_state(job)}: {job['command'].partition(chr(10))[0][:100]}" for job in jobs)
    return "\n".join(rows), [] if jobs else ["No jobs"]


_RENDERERS: dict[str, Callable[[Fields], Rendered]] = {
    "bash": _bash,
    "read": _read,
    "write": _write,
    "edit": _edit,
    "find": lambda result: _listing(result, map(_name, result["paths"]), "results"),
    "grep": _grep,
    "ls": _ls,
    "job_logs": _job_logs,
    "job_list": _job_list,
    "job_remove": lambda result: ("", [f"Job {result['job']}: removed"]),
    **dict.fromkeys(("job_start", "job_wait", "job_kill"), lambda job: ("", [_job_state(job)])),
}
