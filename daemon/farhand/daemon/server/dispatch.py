"""Running a request: its deadline, its method, and a result or error that is fit to send."""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import structlog
import trio

from farhand.daemon import logs
from farhand.daemon.hosts.link import Fields, checked
from farhand.daemon.methods import admin, changes, commands, copying, doctor, each, files, watch
from farhand.daemon.methods import policy as guarding
from farhand.daemon.policy.record import target_of
from farhand.daemon.requests.exchange import Exchange
from farhand.daemon.server import rendering
from farhand.protocol.errors import CODES, FarhandError
from farhand.protocol.methods import METHODS
from farhand.protocol.requests import OnHost
from farhand.protocol.results import Output

_log = structlog.get_logger()
DEFAULT_SECONDS = 120
_MAX_MESSAGE_CHARACTERS = 16_000
_DETAILS = ("edit", "version", "rule", "fence", "job", "command")

_UNTIMED = frozenset(("bash", "watch", "copy", "job_wait", "login", "seal"))
_RECORDED = frozenset(
    ("bash", "write", "edit", "mkdir", "remove", "rename", "copy", "seal", "fence_clear")
) | {"job_start", "job_kill", "job_remove"}


async def perform(exchange: Exchange) -> Fields | FarhandError:
    """Never raises, except to be cancelled from outside."""
    request, core = exchange.request, exchange.core
    if isinstance(request, OnHost):
        lasting = any(getattr(request, flag, False) for flag in ("stream", "input", "follow"))
        default = math.inf if lasting or exchange.method in _UNTIMED else DEFAULT_SECONDS
        exchange.scope.deadline = exchange.started + (request.timeout or default)
    outcome: Fields | FarhandError | None = None
    core.running[exchange] = None
    try:
        with exchange.scope:
            outcome = _finished(exchange, await _METHODS[exchange.method](exchange, request))
    except FarhandError as error:
        outcome = error
    except Exception as error:
        _log.error("fault", method=exchange.method, where=logs.where(error))
        outcome = FarhandError("internal", f"a fault in farhand: {logs.where(error)}")
    finally:
        del core.running[exchange]
        exchange.turn.pass_on()
        if outcome is None:
            outcome = exchange.stop_error()
        if isinstance(outcome, FarhandError):
            outcome = _presentable(exchange, outcome)
        _record(exchange, outcome)
    return outcome


def _finished(exchange: Exchange, result: Fields) -> Fields:
    if isinstance(exchange.request, OnHost):
        result["host"] = exchange.host
        result = checked(result, METHODS[exchange.method].result)
        if exchange.request.render:
            result["display"] = rendering.render(exchange.method, result)
    return result


def _presentable(exchange: Exchange, error: FarhandError) -> FarhandError:
    """Much of an error may come from a host, so only what the protocol promises is passed on."""
    details = {
        k: error.details[k] for k in _DETAILS if isinstance(error.details.get(k), (str, int))
    }
    message = error.message[:_MAX_MESSAGE_CHARACTERS]
    if exchange.host:
        host = error.details.get("host") if exchange.method == "copy" else None
        details["host"] = host or exchange.host
        message = f"{details['host']}: {message}"
    if exchange.method == "bash" and "stdout" in error.details:
        try:
            details |= checked(error.details, Output)
        except FarhandError as malformed:
            return malformed
        if getattr(exchange.request, "render", False):
            message = f"{rendering.output_so_far(details)}\n\n{message}".lstrip("\n")
    return FarhandError(error.code if error.code in CODES else "io_error", message, **details)


def _record(exchange: Exchange, outcome: Fields | FarhandError) -> None:
    failed = isinstance(outcome, FarhandError)
    code = outcome.code if isinstance(outcome, FarhandError) else "ok"
    if not (exchange.method in _RECORDED or code == "denied" or exchange.would_block):
        return
    fields = outcome.details if isinstance(outcome, FarhandError) else outcome
    request = exchange.request
    exchange.core.record.add(
        client=exchange.caller.kind,
        name=exchange.caller.name,
        host=getattr(request, "host", None) or exchange.host,
        to_host=getattr(request, "to_host", None),
        method=exchange.method,
        target=target_of(request),
        path=None if failed else fields.get("path", "")[:4096] or None,
        sudo=getattr(request, "sudo", None) or None,
        outcome="partial" if fields.get("failed") else code,
        exit_code=fields.get("exit_code") if exchange.method == "bash" else None,
        rule=str(fields["rule"])[:200] if "rule" in fields else None,
        would_block=sorted(exchange.would_block) or None,
        seconds=round(trio.current_time() - exchange.started, 3),
    )


def summarize(exchange: Exchange, outcome: Fields | FarhandError) -> None:
    """The request's one event in the daemon's log. Messages can quote files, so none goes in."""
    _log.info(
        "request",
        method=exchange.method,
        host=exchange.host,
        client=exchange.caller.kind,
        outcome=outcome.code if isinstance(outcome, FarhandError) else "ok",
        ms=round(1000 * (trio.current_time() - exchange.started), 1),
    )


_METHODS: dict[str, Callable[[Exchange, Any], Awaitable[Fields]]] = {
    "askpass": admin.askpass,
    "status": admin.status,
    "hosts": admin.hosts,
    "shutdown": admin.shutdown,
    "login": admin.login,
    "disconnect": admin.disconnect,
    "fences": admin.fences,
    "fence_clear": admin.fence_clear,
    "doctor": doctor.doctor,
    "read": files.read,
    **dict.fromkeys(("find", "grep", "ls", "stat", "seal_check"), files.look),
    "watch": watch.watch,
    "write": changes.write,
    "edit": changes.edit,
    "mkdir": changes.mkdir,
    "remove": changes.remove,
    "rename": changes.rename,
    "copy": copying.copy,
    "bash": commands.bash,
    "job_start": commands.job_start,
    "job_list": commands.job_list,
    **dict.fromkeys(("job_logs", "job_wait", "job_kill", "job_remove"), commands.on_job),
    "each": partial(each.each, perform=perform),
    "log": guarding.log,
    "policy_check": guarding.policy_check,
    "seal": guarding.seal,
}
