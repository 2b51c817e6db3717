"""The bash tool."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.commands.output import Capture
from farhand.worker.commands.setup import CommandSetup
from farhand.worker.system.primitives import Process

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results

_PROGRESS_SECONDS = 0.1
# Linux takes at most 128 KiB in one argument, so a longer command is passed in pieces.
_PIECE_CHARACTERS = 30_000
_JOIN_PIECES = 'eval "set --; $(printf %s "$@")"'


@implements(lambda: methods.BASH)
def bash(call: Call, request: requests.Bash) -> results.BashResult:
    command = request.command
    setup = CommandSetup(call, command, request.env)
    # Under sshd, Debian's bash would read ~/.bashrc again for every command.
    argv = [setup.shell, *(["--norc"] if setup.shell.endswith("bash") else []), "-c", command]
    if len(command) > _PIECE_CHARACTERS:
        starts = range(0, len(command), _PIECE_CHARACTERS)
        argv[-1:] = [
            _JOIN_PIECES,
            setup.shell,
            *(command[i : i + _PIECE_CHARACTERS] for i in starts),
        ]
    call.check()
    started = time.monotonic()
    process = call.system.spawn(
        argv, cwd=setup.cwd, env=setup.env, merge=request.merge, umask=call.context.umask
    )
    output = Capture(call.machine, for_model=request.render)
    try:
        call.on_wake = process.wake
        feeder = _Feeder(call, process, request.stdin, more=request.input)
        status = _drive(call, process, feeder, output if request.capture else None, request)
    except BaseException as error:
        process.kill()
        so_far = output.finish(failed=True)
        if isinstance(error, FarhandError):
            error.details.update(so_far)
        raise
    finally:
        process.close()
    return {
        **output.finish(failed=status != 0),
        "exit_code": 128 - status if status < 0 else status,
        "signal": -status if status < 0 else None,
        "seconds": time.monotonic() - started,
    }


class _Feeder:
    """Moves input to the command as fast as it takes it, and no faster."""

    def __init__(self, call: Call, process: Process, stdin: bytes, *, more: bool) -> None:
        self._call = call
        self._process = process
        self._pending = memoryview(stdin)
        self._unacknowledged = 0
        self._open = True
        if not more:
            call.input.append(b"")

    def feed(self) -> None:
        while self._open:
            while self._pending:
                taken = self._process.feed(bytes(self._pending[: 1 << 16]))
                if not taken:
                    return
                self._pending = self._pending[taken:]
            if self._unacknowledged:
                self._call.acknowledge_input(self._unacknowledged)
                self._unacknowledged = 0
            if not self._call.input:
                return
            self._pending = memoryview(self._call.input.popleft())
            self._unacknowledged = len(self._pending)
            if not self._pending:
                self._open = False
                self._process.end_input()


def _drive(
    call: Call, process: Process, feeder: _Feeder, output: Capture | None, request: requests.Bash
) -> int:
    reported_at, reported_size = 0.0, 0
    while (status := process.status()) is None:
        call.check()
        feeder.feed()
        stdout, stderr = process.poll(call.remaining(_PROGRESS_SECONDS if request.progress else 60))
        if output is not None:
            output.add(stdout, stderr)
        if request.stream and stdout:
            call.emit({"stdout": stdout})
        if request.stream and stderr:
            call.emit({"stderr": stderr})
        due = request.progress and time.monotonic() - reported_at >= _PROGRESS_SECONDS
        if due and output is not None and output.stdout.size > reported_size:
            reported_at, reported_size = time.monotonic(), output.stdout.size
            call.emit({"tail": output.stdout.text()[0]})
    return status
