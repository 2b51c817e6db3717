"""The system's own ssh as a pipe."""

import math
import re
from collections.abc import Mapping

import trio

from farhand.daemon.pipes import Pipe, ProcessPipe
from farhand.daemon.transports.ssh.config import Resolved, missing_program, ssh_argv
from farhand.protocol.errors import FarhandError

# What a config can set that would spoil a pipe. An existing master is used, but none is started.
_OVERRIDES = {
    "remotecommand": "none",
    "permitlocalcommand": "no",
    "clearallforwardings": "yes",
    "controlmaster": "no",
    "sessiontype": "default",
    "stdinnull": "no",
    "forkafterauthentication": "no",
    "loglevel": "INFO",  # less hides the reason for a failure, and more buries it
}
_HOST_KEY = re.compile(r"Host key verification failed|IDENTIFICATION HAS CHANGED")
_AUTHENTICATION = re.compile(r"Permission denied \(|Too many authentication failures")


def start(
    resolved: Resolved, command: str, env: Mapping[str, str], dead_after: float, tasks: trio.Nursery
) -> Pipe:
    # Only options that this ssh printed: an older one would refuse the others.
    options = {key: value for key, value in _OVERRIDES.items() if key in resolved.options}
    # The link's own ping cannot reach a host that has only sh while that sh is busy.
    options |= {"serveraliveinterval": str(math.ceil(dead_after / 4)), "serveralivecountmax": "3"}
    argv = [*ssh_argv(resolved.config_path), "-T", *(f"-o{k}={v}" for k, v in options.items())]
    try:
        return ProcessPipe([*argv, "--", resolved.name, command], tasks, env=env, kill=True)
    except OSError as error:
        raise missing_program("ssh", error) from error


def failure(pipe: Pipe) -> FarhandError:
    """Why no worker came of it, in ssh's own words."""
    words = pipe.last_words() or "the session ended before a worker started"
    if _HOST_KEY.search(words):
        return FarhandError("host_key", words)
    return FarhandError("auth_required" if _AUTHENTICATION.search(words) else "unreachable", words)
