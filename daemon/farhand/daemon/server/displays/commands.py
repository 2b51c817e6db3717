"""The output of commands and jobs."""

from farhand.daemon.requests.exchange import Fields
from farhand.daemon.server.displays.text import Rendered, fitting_rows
from farhand.protocol.rows import size_text
from farhand.worker.contract.shown_size import (
    fitting_end,
    fitting_start,
)

_MAX_JOBS = 150


def output(result: Fields) -> Rendered:
    stderr = result["stderr"] and f"[stderr]\n{result['stderr']}"
    body = "\n".join(filter(None, [result["stdout"], stderr]))
    if not result["truncated"]:
        return body, []
    notice = f"Only the end of {result['total_lines']} lines ({size_text(result['total_bytes'])})"
    if result["full_output_path"]:
        part = "Full output" if result["full_output_complete"] else "Its start"
        return body, [notice, f"{part}: read {result['full_output_path']} on this host"]
    return body, [notice]


def bash(result: Fields) -> Rendered:
    body, notices = output(result)
    if job := result.get("job"):
        tie = ", which ends if the connection does" * result.get("needs_link", False)
        state = f"Still running after {result['seconds']:.0f} s, so it goes on as a job{tie}"
        request = result["request"]
        where = f" host={request.host}" * bool(request.host) + " sudo=true" * request.sudo
        following = f"action=wait job={job} offset={result['next_offset']}{where}"
        way_on = f"Use job with {following} for the rest"
        return body or "(no output yet)", [state, way_on, *notices]
    signal = f" (signal {result['signal']})" if result["signal"] else ""
    return body or "(no output)", [f"Exit code {result['exit_code']}{signal}", *notices]


def _job_state(job: Fields) -> str:
    code = "" if job["exit_code"] is None else f" with code {job['exit_code']}"
    ports = f", listening on {', '.join(map(str, job['ports'][:20]))}" if job.get("ports") else ""
    return f"Job {job['job']}: {job['state']}{code}{ports}"


def job_output(result: Fields) -> Rendered:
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


def job_screen(result: Fields) -> Rendered:
    (rows, columns), (row, column) = result["size"], result["cursor"]
    where = f"Screen of {rows} rows and {columns} columns, cursor at row {row}, column {column}"
    text = fitting_start(result["text"])
    cut = ["Its last rows are cut"] if text != result["text"] else []
    return text, [_job_state(result), where, *cut]


def job_logs(result: Fields) -> Rendered:
    rest = "the rest" if result["truncated"] else "later output"
    notices = [_job_state(result), f"Use offset={result['next_offset']} for {rest}"]
    if result["dropped"]:
        notices.append(f"{size_text(result['dropped'])} of output was not kept")
    return result["text"], notices


def _job_row(job: Fields, asked_host: str) -> str:
    terminal = ", with a terminal" if job.get("tty") else ""
    host = f", on {job['host']}" if job.get("host", asked_host) != asked_host else ""
    return f"{_job_state(job)}{terminal}{host}: {job['command'].partition(chr(10))[0][:100]}"


def job_list(result: Fields) -> Rendered:
    newest_first = [_job_row(job, result["host"]) for job in reversed(result["jobs"][-_MAX_JOBS:])]
    rows = fitting_rows(newest_first)[::-1]
    older = len(result["jobs"]) - len(rows)
    notices = [f"{older} older jobs are not shown"] if older else []
    unlisted = [f"Not listed: {'; '.join(result['unlisted'])}"] if result.get("unlisted") else []
    return "\n".join(rows), [*(notices if rows else ["No jobs"]), *unlisted]
