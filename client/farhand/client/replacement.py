"""Replacing a daemon that an upgrade has outdated, and working with it until that can be done.

This speaks to daemons of every earlier version, so it relies only on what all of them have:
`hello`, `status`, `shutdown`, and the lock that a client holds while it starts a daemon.
The CLI imports it only when needed. The library imports it at once, before an upgrade changes it.
"""

import _socket
import fcntl
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path

from farhand.client.daemon_socket import connect
from farhand.client.plain_call import Fields, plain_call
from farhand.protocol import installation
from farhand.protocol.errors import FarhandError

# A client that has just found the daemon busy is about to send it a call. This lets it arrive.
_QUIET_SECONDS = 0.2
_CALLS_SHOWN = 3
_TARGET_CHARACTERS = 60


class Obstacle(Exception):
    """Why an outdated daemon stays for now."""

    def __init__(self, reason: str, *, passing: bool = False, calls: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.passing = passing  # it ends with no step by the user
        self.calls = calls  # what other clients are running, which an agent must not be shown


def log_notice(notice: str) -> None:
    """How the library tells its user. With no logging set up, this goes to stderr."""
    logging.getLogger("farhand").warning("farhand: %s", notice)


def replace(path: str, is_outdated: Callable[[Fields], bool]) -> str | None:
    """Stop the daemon if it is outdated and idle, so that the next connection starts a new one.

    Returns a notice if the user has lost something by it. Raises Obstacle if the daemon stays.
    """
    with open(os.open(f"{path}.start", os.O_CREAT | os.O_RDWR, 0o600)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            daemon = connect(path, start=False)
        except FarhandError:
            return None  # another client has stopped it
        with closing(daemon), suppress(ConnectionError):
            if is_outdated(greeting := plain_call(daemon, "hello", {})):
                return _stop_if_idle(daemon, greeting)
    return None


def _stop_if_idle(daemon: _socket.socket, greeting: Fields) -> str | None:
    outdated = f"the daemon is still the farhand {greeting['version']} that was installed before"
    _idle_status(daemon, outdated)
    _require_better_successor(greeting, outdated)
    time.sleep(_QUIET_SECONDS)
    status = _idle_status(daemon, outdated)
    try:
        # A daemon that does not report `replaced` has no `if_idle` either.
        plain_call(daemon, "shutdown", {"if_idle": True} if "replaced" in greeting else {})
    except FarhandError as error:
        raise Obstacle(f"{outdated}: {error}", passing=True) from error
    with suppress(ConnectionError):
        daemon.recv(1)  # it hangs up once it has stopped listening
    return _lost_logins(status["connections"])


def _idle_status(daemon: _socket.socket, outdated: str) -> Fields:
    try:
        status = plain_call(daemon, "status", {})
    except FarhandError as error:
        raise Obstacle(
            f"{outdated}, and cannot say whether it is busy ({error}). "
            "Correct that, or run `farhand daemon --stop`"
        ) from error
    # These need never end, and their clients start them again.
    lasting = ("watch", "job_attach", "lsp")
    if running := [call for call in status["running"] if call["method"] not in lasting]:
        raise _busy(outdated, running)
    if status.get("forwards"):
        raise Obstacle(
            f"{outdated}. It is kept for the forwards that `farhand status` shows: stop those, or "
            "run `farhand daemon --stop` and forward them again",
            passing=True,
        )
    return status


def _busy(outdated: str, running: list[Fields]) -> Obstacle:
    calls = [
        f"{call['method']} {(call['target'] or '')[:_TARGET_CHARACTERS]!r} on {call['host']} "
        f"({call['client']}, {call['seconds']:.0f} s)"
        for call in running[:_CALLS_SHOWN]
    ]
    methods = ", ".join(sorted({call["method"] for call in running}))
    return Obstacle(
        f"{outdated}. It is replaced once it is idle, and `farhand status` shows it running "
        f"{methods}",
        passing=True,
        calls=f"Longest running: {'; '.join(calls)}",
    )


def _require_better_successor(greeting: Fields, outdated: str) -> None:
    """Otherwise the same daemon would come back, and be stopped again by every command."""
    service = _service_command(greeting["pid"])
    version = _version_of(service or [sys.executable, "-P", "-m", "farhand.client.cli"])
    reinstalled = greeting.get("replaced") == installation.DIRECTORY
    if version and (reinstalled or installation.is_older(greeting["version"], version)):
        return
    if service:
        raise Obstacle(
            f"{outdated}, since the service runs {service[-1]}. "
            "Run `farhand setup systemd` from the installation that you want"
        )
    raise Obstacle(f"{outdated}, since this program's farhand has changed on disk. Restart it")


def _service_command(pid: int) -> list[str] | None:
    """How systemd runs farhand, if it started this daemon. It will start the next one likewise."""
    with suppress(OSError):
        if b"LISTEN_PID=%d" % pid in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
            words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
            return words[:-2]  # each word ends in a NUL, and the last is `daemon`
    return None


def _version_of(command: list[str]) -> str | None:
    """None if it does not run, as in the middle of an installation."""
    with suppress(OSError, subprocess.CalledProcessError):
        banner = subprocess.check_output(
            [*command, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, text=True
        )
        return banner.strip().rpartition(" ")[2]
    return None


def _lost_logins(connections: list[Fields]) -> str | None:
    commands = dict.fromkeys(
        f"`farhand login {link['host']}{' --sudo --share' * (link['transport'] == 'sudo')}`"
        for link in connections
        # Where the daemon does not say, any login by the system's ssh may have asked something.
        if link.get("prompted", link["transport"] == "ssh" or link["reason"] == "with a password")
    )
    if not commands:
        return None
    return (
        "the daemon was replaced after an upgrade, which ended its logins. "
        f"Where one needs a password again, run {', '.join(commands)}"
    )


def without_defaults(method: str, params: Mapping[str, object]) -> Fields:
    """An older daemon refuses a parameter that it does not know, even one that asks for nothing."""
    import msgspec  # this is slow, and only a daemon that stays needs it

    from farhand.protocol.methods import METHODS

    fields = msgspec.structs.fields(METHODS[method].request) if method in METHODS else ()
    defaults = {field.name: field.default for field in fields}
    kept = {name: value for name, value in params.items() if value != defaults.get(name)}
    if method == "each" and isinstance(inner := kept.get("params"), Mapping):
        kept["params"] = without_defaults(str(kept.get("method")), inner)
    return kept
