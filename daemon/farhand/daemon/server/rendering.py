"""Results as compact text for a model. Each ends with a notice that names the host."""

from collections.abc import Callable

from farhand.daemon.requests.exchange import Fields
from farhand.daemon.server.displays import changes, commands, hosts, pages, searches
from farhand.daemon.server.displays.text import Rendered, abridged, quoted
from farhand.protocol import requests
from farhand.protocol.rows import not_kept_notice

_MAX_NOTICE_PART_SIZE = 500  # A notice has at most seven parts that hold a name.


def render(method: str, request: requests.Request, result: Fields) -> str:
    if isinstance(request, requests.Hosts):
        return hosts.hosts(result)
    result = {**result, "request": request}
    if isinstance(request, (requests.Find, requests.Grep)):
        result = {**result, "prefix": searches.prefix(request.path, result)}
    body, notices = _RENDERERS.get(method, _plain)(result)
    if not_kept := not_kept_notice(result):
        notices = [*notices, not_kept[0].upper() + not_kept[1:]]
    host = result.get("to_host", result["host"])
    where = f"{host}:{quoted(result['path'])}" if "path" in result else host
    notice = f"[{'. '.join(abridged(part, _MAX_NOTICE_PART_SIZE) for part in (where, *notices))}]"
    text = f"{body.removesuffix(chr(10))}\n\n{notice}" if body else notice
    return text.encode(errors="surrogateescape").decode(errors="replace")


def output_so_far(details: Fields) -> str:
    """What a command printed before it was stopped."""
    body, notices = commands.output(details)
    return "\n\n".join(filter(None, [body.removesuffix("\n"), *(f"[{n}]" for n in notices)]))


def _plain(result: Fields) -> Rendered:
    return "", ["Done"]


_RENDERERS: dict[str, Callable[[Fields], Rendered]] = {
    "bash": commands.bash,
    "read": pages.read,
    "read_many": pages.read_many,
    "copy": changes.copy,
    "workspace": hosts.workspace,
    "write": changes.write,
    "edit": changes.edit,
    "patch": changes.patch,
    "diff": changes.diff,
    "undo": changes.undo,
    "find": searches.find,
    "grep": searches.grep,
    "ls": searches.ls,
    "forward": hosts.forward,
    "job_logs": commands.job_logs,
    "job_screen": commands.job_screen,
    "job_list": commands.job_list,
    "job_remove": lambda result: ("", [f"Job {result['job']}: removed"]),
    **dict.fromkeys(("job_start", "job_send", "job_wait", "job_kill"), commands.job_output),
}
