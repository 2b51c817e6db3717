"""The host's side of a workspace: its directory, its account, and the values of its variables."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.paths import locate, working_directory

if TYPE_CHECKING:
    from farhand.protocol import results
    from farhand.worker.contract import operations

# For a user with no name, `id -un` fails, and may print the number all the same.
_WHO_AND_WHAT = 'PATH=/usr/bin:/bin:$PATH; u=$(id -un) || u=$(id -u); echo "$u"; uname -srm'
_EXPANDED = re.compile(r"(?a)\$(?:(\$)|([A-Za-z_]\w*)|\{(\w+)\})|(?<![^:])~(?![^/:])")


@implements(lambda: operations.WORKSPACE)
def workspace(call: Call, request: operations.Workspace) -> results.WorkspaceResult:
    path, env = _without_dots(call, working_directory(call)), {}
    if request.wanted:
        from farhand.worker.commands.setup import CommandSetup

        current = {**CommandSetup(call, "", request.env).env, "PWD": path}
        for name, value in request.wanted.items():
            env[name] = current[name] = _expanded(value, current, call.machine.home)
    _, said, _ = call.machine.run(["/bin/sh", "-c", _WHO_AND_WHAT], seconds=10, check=call.check)
    user, _, kernel = said.decode(errors="replace").strip().partition("\n")
    system = ", ".join(filter(None, [_distribution(call), kernel or call.system.kernel]))
    return {"path": path, "user": user, "system": system, "env": env}


def _without_dots(call: Call, path: str) -> str:
    """Links keep their names, unless a `..` after one makes the short form lead elsewhere."""
    short = os.path.normpath(path)
    if short == path or call.system.resolve(short) == call.system.resolve(path):
        return short
    return call.system.resolve(path)


def _expanded(value: str, variables: Mapping[str, str], home: str) -> str:
    """As a shell expands an assignment, except that `$$` is a dollar sign."""

    def meaning(found: re.Match[str]) -> str:
        return home if found[0] == "~" else found[1] or variables.get(found[2] or found[3], "")

    return _EXPANDED.sub(meaning, value)


def _distribution(call: Call) -> str | None:
    with suppress(OSError, FarhandError):
        text = call.system.read_file(locate(call, "/etc/os-release").real, 1 << 14)
        if found := re.search(rb'(?m)^PRETTY_NAME="?([^"\n]+)', text):
            return found[1].decode(errors="replace")
    return None
