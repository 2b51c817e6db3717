"""Byte streams whose `send` never waits.

A small call passes four of these, and each trip through the scheduler costs as much as the work
itself. So sending is a plain function, and senders of bulk data pace themselves.
"""

import os
import signal
import socket
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

import trio

from farhand.protocol.errors import FarhandError

_RECEIVE_BYTES = 1 << 20
_KEPT_ERROR_BYTES = 4096
_MAX_ERROR_BYTES = 8 << 20
_EXIT_SECONDS = 70  # a worker may take a minute to let its mutations settle
_LAST_ERRORS_SECONDS = 0.2  # how long stderr is still read after stdout has ended
# All sockets share this buffer, as a large one for each message would fragment the heap.
_arrivals = memoryview(bytearray(_RECEIVE_BYTES))


class Wakeup:
    """Wakes all who wait, any number of times. Waiters check their own condition in a loop."""

    def __init__(self) -> None:
        self._lot = trio.lowlevel.ParkingLot()
        self.wait = self._lot.park

    def ring(self) -> None:
        if self._lot:
            self._lot.unpark_all()


class Duplex:
    """A connected socket. What it cannot send at once goes out from a task in `tasks`."""

    def __init__(self, connection: socket.socket, tasks: trio.Nursery) -> None:
        connection.setblocking(False)
        if connection.family == socket.AF_UNIX:  # TCP sizes its own buffers, and better
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _RECEIVE_BYTES)
        self.socket = connection
        self._tasks = tasks
        self._unsent = bytearray()
        self._progress = Wakeup()

    @property
    def backlog(self) -> int:
        return len(self._unsent)

    def send(self, data: bytes) -> None:
        """Bytes for a peer that has gone are dropped; `receive` reports its going."""
        if self._unsent:
            self._unsent += data
        elif (sent := self._send_some(data)) < len(data):
            self._unsent += memoryview(data)[sent:]
            self._tasks.start_soon(self._flush)

    def _send_some(self, data: bytes | bytearray) -> int:
        try:
            return self.socket.send(data)
        except BlockingIOError:
            return 0
        except OSError:
            return len(data)

    async def _flush(self) -> None:
        while self._unsent:
            with suppress(trio.ClosedResourceError):
                if self.socket.fileno() >= 0:
                    await trio.lowlevel.wait_writable(self.socket)
            del self._unsent[: self._send_some(self._unsent)]
            self._progress.ring()

    async def drained(self, backlog: int = 0) -> None:
        while self.backlog > backlog:
            await self._progress.wait()

    async def receive(self) -> bytes:
        """Empty once either side has closed."""
        while self.socket.fileno() >= 0:
            try:
                await trio.lowlevel.wait_readable(self.socket)
                return bytes(_arrivals[: self.socket.recv_into(_arrivals)])
            except BlockingIOError:
                continue
            except (OSError, trio.ClosedResourceError):
                break
        return b""

    def close(self) -> None:
        if self.socket.fileno() >= 0:
            trio.lowlevel.notify_closing(self.socket)
            self.socket.close()


class Traffic:
    """Shared by the pipes of one login, since bulk data on any of them can hold up the others."""

    moved_at = 0.0  # when some last arrived, at either end


class Pipe(ABC):
    """The stdin, stdout and stderr of something running on a host, however it is reached."""

    def __init__(self) -> None:
        self.on_end: list[Callable[[], None]] = []
        self.ended = False
        self.traffic = Traffic()
        self.errors = b""  # the end of its stderr
        self.silent_failure = "the session ended before a worker started"  # if stderr is empty
        self._error_bytes = 0
        self._early: list[bytes] = []
        # Starts another command on the same login, where the transport can do that.
        self.open_sibling: Callable[[Sequence[str]], Awaitable[Pipe]] | None = None
        self.receiver: Callable[[bytes], None] = self._early.append

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    def _release(self) -> None:
        """Hang up, and free what the pipe holds."""

    def listen(self, receiver: Callable[[bytes], None]) -> None:
        """Have `receiver` called with all output, including any that has come already."""
        self.receiver = receiver
        early, self._early = self._early, []
        for data in early:
            self.receiver(data)

    def note_errors(self, data: bytes) -> None:
        self.errors = (self.errors + data)[-_KEPT_ERROR_BYTES:]
        self._error_bytes += len(data)
        if self._error_bytes > _MAX_ERROR_BYTES:
            self.close()

    def error_text(self) -> str:
        lines = self.errors.decode(errors="replace").splitlines()
        return "\n".join(line.rstrip() for line in lines if line.strip(" @"))

    def failure(self) -> FarhandError:
        """Why it ended before its command had answered."""
        return FarhandError("unreachable", self.error_text() or self.silent_failure)

    def close_if_silent_for(self, seconds: float) -> None:  # noqa: B027 (optional)
        """Have the transport watch for a dead peer, if it does not do so anyway."""

    def close(self) -> None:
        if not self.ended:
            self.ended = True
            self._release()
            for listener in self.on_end:
                listener()


class ProcessPipe(Pipe):
    """A child process. Closing the pipe ends its input; `kill` also ends it at once."""

    def __init__(
        self,
        argv: Sequence[str],
        tasks: trio.Nursery,
        *,
        env: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
        kill: bool = False,
        separate_input: bool = False,
    ) -> None:
        super().__init__()
        (ours, theirs), (our_errors, their_errors) = socket.socketpair(), socket.socketpair()
        self._stream, self._stderr = Duplex(ours, tasks), Duplex(our_errors, tasks)
        self._input, their_input = self._stream, theirs
        if separate_input:  # so that the end of its output shows while it holds its input open
            our_input, their_input = socket.socketpair()
            self._input = Duplex(our_input, tasks)
        with theirs, their_errors, their_input:
            try:
                theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _RECEIVE_BYTES)
                self._process = subprocess.Popen(
                    argv,
                    stdin=their_input.fileno(),
                    stdout=theirs.fileno(),
                    stderr=their_errors.fileno(),
                    env=env,
                    pass_fds=pass_fds,
                    start_new_session=True,
                )
            except OSError:
                ours.close()
                our_errors.close()
                self._input.socket.close()
                raise
        self._kill = kill
        tasks.start_soon(self._run)

    def send(self, data: bytes) -> None:
        self._input.send(data)

    def _release(self) -> None:
        self._stream.close()
        self._input.close()
        self._stderr.close()
        if self._kill:
            self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        if self._process.returncode is None:
            with suppress(OSError):
                os.killpg(self._process.pid, number)

    async def _run(self) -> None:
        try:
            async with trio.open_nursery() as readers:
                readers.start_soon(self._read_errors)
                while data := await self._stream.receive():
                    self.receiver(data)
                readers.cancel_scope.relative_deadline = _LAST_ERRORS_SECONDS
        finally:
            self.close()
        with trio.move_on_after(_EXIT_SECONDS):
            await self._exit()
        self._signal(signal.SIGKILL)
        await self._exit()

    async def _read_errors(self) -> None:
        while data := await self._stderr.receive():
            self.note_errors(data)

    async def _exit(self) -> None:
        while self._process.poll() is None:
            await trio.sleep(0.02)
