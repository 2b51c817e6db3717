"""A command on the host, polled through the files that supervisor.sh keeps for it."""

import errno
import re
import secrets
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from farhand.worker.system.primitives import HostLost, Process

from .channel import Request
from .file import require_whole
from .parsing import Progress, parse_progress
from .quoting import join, printf_formats, quote
from .replies import malformed
from .shell import Shell

_SEGMENT_BYTES = 128 * 4096  # as supervisor.sh makes them
_FEED_BYTES = 1 << 18
_UNREAD_BYTES = 1 << 19
_UNREAD_PIECES = 64
_SHORTEST_PAUSE_SECONDS = 0.002
_LONGEST_PAUSE_SECONDS = 0.25
# How long after the command's exit its output may still arrive, as from `exec > >(tee log)`.
_LINGER_SECONDS = 0.05
# The shell serves no other call while it waits for a command, so it waits no longer than this.
_AWAIT_SECONDS = 0.05
_HIGHEST_SIGNAL = 64
_UNREMARKED_SIGNALS = (signal.SIGINT, signal.SIGPIPE)
# A name that every shell can export, and that means nothing to the shell itself.
_PLAIN_VARIABLE = re.compile(
    r"(?!(LANG|LC_\w+|OPTIND|PPID|E?UID|GROUPS|LINENO|S?RANDOM|SECONDS|SHELLOPTS|SHLVL|BASH\w*|_)$)"
    r"[A-Za-z_][A-Za-z0-9_]*"
)


class Output:
    """One of the command's two output streams, in which `marker` stands for its exit."""

    def __init__(self, name: str, marker: bytes) -> None:
        self.name = name
        self.segment = 0
        self.offset = 0
        self.marked = False
        self.ended = False
        self._marker = marker
        self._held = b""

    def take(self, collected: bytes, *, exited: bool) -> bytes:
        """The command's own bytes in a reply. `exited` must have been learned after that reply."""
        state, data = collected[:1], collected[1:]
        if state not in (b"+", b"-", b"."):
            raise malformed()
        self.offset += len(data)
        if state == b"+":
            self.segment, self.offset = self.segment + 1, 0
        self.ended = state == b"."
        if self.marked or not exited:
            return data
        before, marker, after = (self._held + data).partition(self._marker)
        self.marked = bool(marker)
        if self.marked or self.ended:
            return before + after
        self._held = before[-len(self._marker) :]
        return before[: -len(self._marker)]


class ShellProcess(Process):
    def __init__(
        self,
        shell: Shell,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        merge: bool,
        umask: int,
    ) -> None:
        marker = secrets.token_hex(16).encode()
        self._channel = shell.channel
        self._job = f"job-{secrets.token_hex(8)}"
        self._outputs = [Output(name, marker) for name in (("out",) if merge else ("out", "err"))]
        self._status: int | None = None
        self._linger_until: float | None = None
        self._finished = False
        self._killed = False
        self._unconfirmed: list[Request] = []  # input that was sent without waiting
        self._unread: dict[int, int] = {}  # the size of each piece of input, by its number
        self._pieces_fed = 0
        self._input_full = False
        self._woken = threading.Event()
        self._pause = _SHORTEST_PAUSE_SECONDS
        call = join("supervise", marker, _launch_script(argv, cwd, env, merge, umask))
        enter = Request("fh_require_searchable", cwd, path=cwd)
        start = Request("fh_spawn", self._job, cwd, argv[0], call, path=argv[0])
        # A command that ends within the time of a round trip is spared another for its output.
        pauses = int(min(shell.channel.round_trip, _AWAIT_SECONDS) / _SHORTEST_PAUSE_SECONDS)
        self._asked = self._collection() if pauses else None
        if self._asked is None:
            shell.send(enter, start)
        else:
            collecting, look = self._asked
            wait = Request("fh_await", self._job, pauses)
            shell.send(enter, start, wait, *collecting.values(), look)
        try:
            enter.output()
            start.output()
        except OSError:
            self.close()
            raise

    def poll(self, seconds: float) -> tuple[bytes, bytes]:
        deadline = time.monotonic() + seconds
        while not self._finished:
            unread = len(self._unread)
            stdout, stderr = self._collect()
            has_room = self._input_full and len(self._unread) < unread
            if stdout or stderr or has_room or self._finished:
                self._pause = _SHORTEST_PAUSE_SECONDS
                return stdout, stderr
            remaining = deadline - time.monotonic()
            if self._woken.wait(max(0, min(self._pause, remaining))):
                self._woken.clear()
                break
            if remaining <= self._pause:
                break
            self._pause = min(self._pause * 1.5, _LONGEST_PAUSE_SECONDS)
        return b"", b""

    def _collection(self) -> tuple[dict[Output, Request], Request]:
        requests = {
            output: Request(
                "fh_collect",
                *(self._job, output.name, output.segment, output.offset),
                limit=_SEGMENT_BYTES + 1,
            )
            for output in self._outputs
            if not output.ended
        }
        return requests, Request("fh_progress", self._job)

    def _collect(self) -> tuple[bytes, bytes]:
        lingered = self._linger_until is not None and time.monotonic() >= self._linger_until
        early, self._asked = self._asked, None
        requests, look = early or self._collection()
        if not early:
            self._channel.send(*requests.values(), look)
            while self._unconfirmed:
                require_whole(self._unconfirmed.pop(0))
        progress = parse_progress(look.output())
        # The look that left with the command knows nothing of the input that was fed since.
        self._apply(progress._replace(unread={*self._unread}) if early else progress)
        taken = {
            output.name: output.take(request.output(), exited=self._status is not None)
            for output, request in requests.items()
        }
        self._see_if_finished(lingered)
        return taken.get("out", b""), taken.get("err", b"")

    def _apply(self, progress: Progress) -> None:
        self._unread = {n: size for n, size in self._unread.items() if n in progress.unread}
        if progress.status is not None and self._status is None:
            self._status = _exit_status(progress.status, progress.notice or self._killed)
            self._pause = _SHORTEST_PAUSE_SECONDS

    def _see_if_finished(self, lingered: bool) -> None:
        if any(output.ended and not output.marked for output in self._outputs):
            raise OSError(
                errno.EIO, "The command's output was lost; is the host's temporary directory full?"
            )
        if all(output.marked for output in self._outputs):
            self._finished = lingered or all(output.ended for output in self._outputs)
            self._linger_until = self._linger_until or time.monotonic() + _LINGER_SECONDS

    def status(self) -> int | None:
        return self._status if self._finished else None

    def feed(self, data: bytes) -> int:
        if self._status is not None:
            return len(data)
        room = _UNREAD_BYTES - sum(self._unread.values())
        piece = bytes(data[: min(room, _FEED_BYTES)]) if len(self._unread) < _UNREAD_PIECES else b""
        self._input_full = len(piece) < len(data)
        if piece:
            self._pieces_fed += 1
            self._unread[self._pieces_fed] = len(piece)
            request = Request("fh_feed", self._job, self._pieces_fed, *printf_formats(piece))
            self._channel.send(request)
            self._unconfirmed.append(request)
            self._pause = _SHORTEST_PAUSE_SECONDS
        return len(piece)

    def end_input(self) -> None:
        self._channel.send(Request("fh_end_input", self._job))

    def wake(self) -> None:
        self._woken.set()

    def kill(self) -> None:
        self._killed = True
        self._pause = _SHORTEST_PAUSE_SECONDS
        with suppress(OSError, HostLost):  # a shell that loses its link kills its commands itself
            self._channel.ask("fh_kill", self._job)

    def close(self) -> None:
        with suppress(HostLost):
            self._channel.send(Request("fh_close", self._job))


def _launch_script(
    argv: Sequence[str], cwd: str, env: Mapping[str, str], merge: bool, umask: int
) -> bytes:
    if any(not name or "=" in name for name in env):
        raise ValueError("illegal environment variable name")
    if "=" in argv[0]:  # which env would take for one more variable
        argv = ["/bin/sh", "-c", 'exec "$@"', "sh", *argv]
    # Other users can see a program's arguments, so the shell exports what it can by itself.
    steps = [b'set -- "$(command -v env)"', b"unset PATH OLDPWD PWD SHLVL"]
    others = []
    for name, value in env.items():
        if _PLAIN_VARIABLE.fullmatch(name):
            steps.append(join("export", f"{name}={value}"))
        else:
            others.append(f"{name}={value}")
    command = b" && ".join([*steps, b'exec "$1" -- ' + join(*others, *argv)])
    streams = b"exec <in >&5 2>&%d 5>&- 6>&-" % (5 if merge else 6)
    prepare = b"cd -P %s && umask %o && echo $$ >&7" % (quote(cwd), umask)
    return b"{ %s; %s && %s 7>&-; exit; }" % (streams, prepare, command)


def _exit_status(status: int, notice: bool) -> int:
    """`$?` is 128 + N for signal N, and for that exit code too. Only signals draw a remark."""
    number = status - 128
    killed = 0 < number <= _HIGHEST_SIGNAL and (notice or number in _UNREMARKED_SIGNALS)
    return -number if killed else status
