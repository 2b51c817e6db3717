"""Starting a job whose command is a terminal's holder, with nothing written but the job's files."""

from __future__ import annotations

import marshal
import shlex
import subprocess
import sys
from contextlib import suppress
from typing import Any

from farhand.worker.calls.call import Call
from farhand.worker.commands.jobs import LOGIN, START_SECONDS, Job, await_start, supervisor_argv
from farhand.worker.commands.setup import CommandSetup
from farhand.worker.contract import terminal
from farhand.worker.system import pseudoterminal

from . import drawing, holder

_MODULES: tuple[Any, ...] = (terminal, pseudoterminal, drawing, holder)  # each after its imports
# The source and the command's variables arrive on stdin, where `ps` does not show them.
_LOADER = """
import marshal, sys
sources, arguments = marshal.load(sys.stdin.buffer)
for name, source in sources:
    module = sys.modules[name] = type(sys)(name)
    exec(compile(source, name, "exec"), vars(module))
sys.exit(module.hold(*arguments))
"""


def launch_holder(call: Call, setup: CommandSetup, size: tuple[int, int], job: Job) -> None:
    with suppress(FileExistsError):
        call.system.symlink("{}x{}".format(*size), f"{job.directory}/{holder.SIZE}")
        if setup.logs_in:
            call.system.symlink("yes", f"{job.directory}/{LOGIN}")
    sources = [(m.__name__, m.__loader__.get_source(m.__name__)) for m in _MODULES]
    spec = {
        "argv": setup.argv(),
        "cwd": setup.cwd,
        "env": setup.env,
        "size": size,
        "umask": call.context.umask,
    }
    runner = f"exec {shlex.join([sys.executable, '-I', '-S', '-X', 'utf8', '-c', _LOADER])}"
    subprocess.run(
        supervisor_argv(job, "/bin/sh", runner, keeps_stdin=True),
        input=marshal.dumps((sources, (job.directory, spec))),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        timeout=START_SECONDS,
    )
    await_start(call, job)
