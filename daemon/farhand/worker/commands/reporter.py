"""A parent for a command that may become a job.

Only a parent learns an exit status, and a job must not depend on the worker. So a small sh runs the
command, and reports the status on its own stderr, a pipe that can be handed to the job.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

# The command's words travel in variables. As arguments, they would let `pgrep -f` find this shell.
_SCRIPT = """trap : TERM
(set -- {words}; unset {names}; exec "$@" 2>&1)
set -- $?
echo $1 >&2
exit $1"""
_SIGNALLED = 128


def with_reporter(argv: Sequence[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The arguments and variables that run `argv` so, with its stderr sent to its stdout."""
    # sh drops the variables that it cannot name, such as the functions that bash exports.
    odd = [f"{name}={env[name]}" for name in env if not (name.isascii() and name.isidentifier())]
    words = ["/usr/bin/env", "--", *odd, *argv] if odd else argv
    carried = {f"FARHAND_WORD_{index}": word for index, word in enumerate(words)}
    script = _SCRIPT.format(words=" ".join(f'"${n}"' for n in carried), names=" ".join(carried))
    return ["/bin/sh", "-c", script], {**env, **carried}


def has_ended(report: bytes) -> bool:
    """The shell may also warn as it starts, of a missing locale or library."""
    return bool(re.search(rb"(?m)^\d+$", report))


def reported_status(status: int, report: bytes) -> int:
    """`$?` is 128 + N for signal N, and for that exit code too. Only signals draw a remark."""
    remarked = re.search(rb"[A-Za-z]", report)
    return _SIGNALLED - status if status > _SIGNALLED and remarked else status
