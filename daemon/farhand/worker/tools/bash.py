"""The bash tool."""

from __future__ import annotations

import time

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.paths import working_directory

from .command_output import Capture

TYPE_CHECKING = False
if TYPE_CHECKING:
    from farhand.worker.calls.call import Call, Fields
    from farhand.worker.system.primitives import Process

_PROGRESS_SECONDS = 0.1
# Linux takes at most 128 KiB in one argument, so a longer command is passed in pieces.
_PIECE_CHARACTERS = 30_000
_JOIN_PIECES = 'eval "set --; $(printf %s "$@")"'


class Surroundings:
    """Where and with what a command runs, once the policy has let it."""

    def __init__(self, call: Call, command: str, env: dict[str, str], inherit: bool) -> None:
        self.cwd = working_directory(call)
        if call.guard.restricts:
            from farhand.worker.policy.commands import screen_command

            screen_command(call, command, self.cwd)
        machine = call.machine
        while inherit and not machine.environment_ready.wait(0.05):
            call.check()
        self.env = {**(machine.environment if inherit else {}), "PWD": self.cwd, **env}
        self.shell = machine.shell()


def bash(
    call: Call,
    *,
    command: str,
    env: dict[str, str],
    inherit: bool,
    stdin: bytes = b"",
    input: bool = False,
    stream: bool = False,
    progress: bool = False,
    merge: bool = False,
    capture: bool = True,
) -> Fields:
    """`inherit` is off where `env` is the caller's whole environment."""
    where = Surroundings(call, command, env, inherit)
    # Under sshd, Debian's bash would read ~/.bashrc again for every command.
    argv = [where.shell, *(["--norc"] if where.shell.endswith("bash") else []), "-c", command]
    if len(command) > _PIECE_CHARACTERS:
        starts = range(0, len(command), _PIECE_CHARACTERS)
        argv[-1:] = [
            _JOIN_PIECES,
            where.shell,
            *(command[i : i + _PIECE_CHARACTERS] for i in starts),
        ]
    call.check()
    started = time.monotonic()
    process = call.system.spawn(argv, cwd=where.cwd, env=where.env, merge=merge, umask=call.umask)
    output = Capture(call.machine)
    try:
        call.on_news = process.wake
        feeder = _Feeder(call, process, stdin, more=input)
        status = _drive(call, process, feeder, output if capture else None, stream, progress)
    except BaseException as error:
        process.kill()
        so_far = output.finish()
        if isinstance(error, FarhandError):
            error.details.update(so_far)
        raise
    finally:
        process.close()
    return {
        **output.finish(),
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
        self._owed = 0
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
            if self._owed:
                self._call.acknowledge(self._owed)
                self._owed = 0
            if not self._call.input:
                return
            self._pending = memoryview(self._call.input.popleft())
            self._owed = len(self._pending)
            if not self._pending:
                self._open = False
                self._process.end_input()


def _drive(
    call: Call,
    process: Process,
    feeder: _Feeder,
    output: Capture | None,
    stream: bool,
    progress: bool,
) -> int:
    reported_at, reported_size = 0.0, 0
    while (status := process.status()) is None:
        call.check()
        feeder.feed()
        stdout, stderr = process.poll(call.remaining(_PROGRESS_SECONDS if progress else 60))
        if output is not None:
            output.add(stdout, stderr)
        if stream and stdout:
            call.emit({"stdout": stdout})
        if stream and stderr:
            call.emit({"stderr": stderr})
        due = progress and time.monotonic() - reported_at >= _PROGRESS_SECONDS
        if due and output is not None and output.stdout.size > reported_size:
            reported_at, reported_size = time.monotonic(), output.stdout.size
            call.emit({"tail": output.stdout.text()[0]})
    return status
