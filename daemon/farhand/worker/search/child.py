"""grep without rg. Python's `re` can run for ever and cannot be stopped, so a fork runs it.

The parent sends a list of files and gets back lines, failures and `done`. The child opens files
itself where it can. Otherwise, on a distant host or under a seal, it asks the parent for the bytes.
"""

from __future__ import annotations

import gc
import marshal
import os
import select
import signal
from contextlib import ExitStack
from functools import partial

from farhand.protocol.errors import FarhandError
from farhand.worker.system.primitives import CHUNK_BYTES

from .programs import reason_for
from .scan import Scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any, NoReturn

    from farhand.worker.calls.call import Call

    from .scan import Chunks, Line, Query
    from .screen import Screen
    from .tree import Skipped

_READ_BYTES = 1 << 16  # small enough for malloc to reuse the memory
_REPORT_CHARACTERS = 1 << 15
_HEADER_BYTES = 8


class _Pipe:
    """One end of a conversation. Both are this program, so marshal is safe."""

    def __init__(self, incoming: int, outgoing: int, wait: Callable[[int, int], None]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._wait = wait

    def send(self, *message: object) -> None:
        body = marshal.dumps(message)  # type: ignore[arg-type]
        rest = memoryview(len(body).to_bytes(_HEADER_BYTES, "big") + body)
        while rest:
            self._wait(self._outgoing, select.POLLOUT)
            rest = rest[os.write(self._outgoing, rest) :]

    def receive(self) -> Any:
        return marshal.loads(self._read(int.from_bytes(self._read(_HEADER_BYTES), "big")))

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            self._wait(self._incoming, select.POLLIN)
            piece = os.read(self._incoming, min(size - len(data), _READ_BYTES))
            if not piece:
                raise FarhandError(
                    "io_error", "the search process died, perhaps for lack of memory"
                )
            data += piece
        return data


class Child:
    def __init__(self, call: Call, query: Query, screen: Screen, skipped: Skipped) -> None:
        self._call = call
        self._screen = screen
        self._skipped = skipped
        self._reading: tuple[str, Callable[[int], bytes]] | None = None
        self._open_file = ExitStack()
        with ExitStack() as owned, ExitStack() as lent:
            requests, to_child = os.pipe()
            lent.callback(os.close, requests)
            owned.callback(os.close, to_child)
            from_child, replies = os.pipe()
            lent.callback(os.close, replies)
            owned.callback(os.close, from_child)
            self._pid = os.fork()
            if not self._pid:
                _live_as_child(requests, replies, query, screen.root)
            self._owned = owned.pop_all()
        os.set_blocking(to_child, False)
        self._pipe = _Pipe(from_child, to_child, self._wait)

    def _wait(self, fd: int, event: int) -> None:
        poller = select.poll()
        poller.register(fd, event)
        self._call.check()
        while not poller.poll(self._call.remaining(0.05) * 1000):
            self._call.check()

    def start(self, paths: list[str], *, sealed: bool = False) -> Iterator[Line]:
        """Begin at once. The lines must be read to their end before the next `start`."""
        self._pipe.send(paths, self._call.system.native and not sealed)
        return self._lines(sealed)

    def _lines(self, sealed: bool) -> Iterator[Line]:
        while True:
            kind, *fields = self._pipe.receive()
            if kind == "lines":
                yield from fields[0]
            elif kind == "failed":
                self._skipped.add(*fields)
            elif kind == "read":
                self._pipe.send(self._chunk(fields[0], fields[1], sealed))
            else:
                return

    def _chunk(self, path: str, offset: int, sealed: bool) -> bytes | str:
        """The bytes, or why there are none."""
        try:
            if self._reading is None or self._reading[0] != path:
                self._open_file.close()
                self._reading = (path, self._open_sealed(path) if sealed else self._open(path))
            return self._reading[1](offset)
        except OSError as error:
            return reason_for(error)

    def _open(self, path: str) -> Callable[[int], bytes]:
        file = self._open_file.enter_context(self._call.system.open(self._screen.root + path))
        return lambda offset: file.read(offset, CHUNK_BYTES)

    def _open_sealed(self, path: str) -> Callable[[int], bytes]:
        content = self._screen.sealed_content(path)
        if content is None:  # under a seal that only reports
            return self._open(path)
        return lambda offset: content[offset : offset + CHUNK_BYTES]

    def close(self) -> None:
        with self._owned, self._open_file:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


def _live_as_child(requests: int, replies: int, query: Query, root: str) -> NoReturn:
    try:
        gc.freeze()  # the parent's objects must not be finalized here
        signal.set_wakeup_fd(-1)
        _close_all_but(requests, replies)
        _die_with_parent(replies)
        server = _Server(_Pipe(requests, replies, lambda fd, event: None), Scanner(query), root)
        while True:
            server.serve()
    finally:
        os._exit(1)


def _close_all_but(*kept: int) -> None:
    """The worker's locks and its link must end when the worker does."""
    try:
        end = max(map(int, os.listdir("/proc/self/fd"))) + 1
    except OSError:
        end = os.sysconf("SC_OPEN_MAX")
    start = 0
    for fd in (*sorted(kept), end):
        if start < fd:  # closerange(0, 0) closes everything in some versions of Python
            os.closerange(start, fd)
        start = fd + 1


def _die_with_parent(replies: int) -> None:
    """`re` does stop for signals, so a timer can notice that nobody listens any more."""
    poller = select.poll()
    poller.register(replies, 0)

    def look(*_: object) -> None:
        if poller.poll(0):
            os._exit(1)

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)


class _Server:
    def __init__(self, pipe: _Pipe, scanner: Scanner, root: str) -> None:
        self._pipe = pipe
        self._scanner = scanner
        self._root = root
        self._lines: list[Line] = []
        self._unsent = 0

    def serve(self) -> None:
        paths, direct = self._pipe.receive()
        search = self._search_directly if direct else self._search_through_parent
        for path in paths:
            try:
                search(path)
            except OSError as error:
                self._pipe.send("failed", path, reason_for(error))
            if self._lines:
                self._report()
        self._pipe.send("done")

    def _search_directly(self, path: str) -> None:
        fd = os.open(self._root + path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW)
        try:
            first = os.read(fd, _READ_BYTES)
            # Files under /proc give short reads before their end.
            if len(first) < _READ_BYTES and not os.read(fd, 1):
                self._search_whole(path, first)
            else:
                self._search(path, partial(_chunks, first, partial(os.pread, fd, _READ_BYTES)))
        finally:
            os.close(fd)

    def _search_through_parent(self, path: str) -> None:
        first = self._ask(path, 0)
        if len(first) < CHUNK_BYTES:
            self._search_whole(path, first)
        else:
            self._search(path, partial(_chunks, first, partial(self._ask, path)))

    def _ask(self, path: str, offset: int) -> bytes:
        self._pipe.send("read", path, offset)
        (answer,) = self._pipe.receive()
        if not isinstance(answer, bytes):
            raise OSError(0, answer)
        return answer

    def _search_whole(self, path: str, content: bytes) -> None:
        if not self._scanner.rules_out(content):
            self._search(path, lambda: (content,))

    def _search(self, path: str, chunks: Chunks) -> None:
        for line in self._scanner.lines(path, chunks):
            self._lines.append(line)
            self._unsent += len(line[3]) + 100
            if self._unsent >= _REPORT_CHARACTERS:
                self._report()

    def _report(self) -> None:
        self._pipe.send("lines", self._lines)
        self._lines, self._unsent = [], 0


def _chunks(chunk: bytes, read: Callable[[int], bytes]) -> Iterable[bytes]:
    offset = 0
    while chunk:
        yield chunk
        offset += len(chunk)
        chunk = read(offset)
