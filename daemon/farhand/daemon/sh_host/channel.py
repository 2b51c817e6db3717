"""Requests to the resident shell, which answers them in order.

Any thread may send without waiting for earlier replies. One reader thread takes every reply as it
comes, so the shell never waits to write while a sender waits for it to read.
"""

import secrets
import socket
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from farhand.worker.system.primitives import HostLost

from .quoting import Variable, Word, join
from .replies import Reply, ReplyDecoder

_RECEIVE_BYTES = 1 << 18


class Request:
    """A command whose output is refused beyond `limit` bytes. Its errors are about `path`."""

    def __init__(self, *words: Word, path: str | None = None, limit: int = 1 << 16) -> None:
        marker = secrets.token_hex(16).encode()
        # The braces make a command that is cut off a syntax error, rather than a shorter command.
        self.text = b"{ fh %s %s; }\n" % (marker, join(*words))
        self.decoder = ReplyDecoder(marker, limit)
        self.sent_at = 0.0
        self._path = path
        self._reply: Reply | None = None
        self._settled = threading.Event()

    def keep_errors_in(self, variable: Variable) -> None:
        """Leave what the command prints on stderr in the shell, for the rest of its chain."""
        self.text += b"{ %s=$fh_errors; }\n" % variable.name.encode()

    def settle(self, reply: Reply | None) -> None:
        self._reply = reply
        self._settled.set()

    def reply(self) -> Reply:
        self._settled.wait()
        if self._reply is None:
            raise HostLost
        return self._reply

    def output(self) -> bytes:
        """Wait for the command's output, or raise its error."""
        return self.reply().checked(self._path)


def chained(steps: Sequence[Request], then: Sequence[Request] = ()) -> list[Request]:
    """Make each step depend on the success of those before it, and `then` on all of them.

    They must be sent together, since the shell knows of only one chain at a time.
    """
    if steps:
        frames = [b"fh_first", *[b"fh_step"] * (len(steps) - 1), *[b"fh_then"] * len(then)]
        for request, frame in zip((*steps, *then), frames, strict=True):
            request.text = request.text.replace(b"fh", frame, 1)
    return [*steps, *then]


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._sending = threading.Lock()
        self._waiting: deque[Request] = deque()
        self.round_trip = 0.0  # the seconds that the quickest answer took
        self._closed = False
        self._reader = threading.Thread(target=self._read, name="shell replies", daemon=True)

    @property
    def busy(self) -> bool:
        return bool(self._waiting) and not self._closed

    def start(self, script: bytes) -> None:
        """Send the script that defines `fh`. A first request absorbs what login files print."""
        first = Request("true", limit=0)
        first.text = script + first.text
        self._waiting.append(first)
        self._reader.start()
        self._transmit(first)

    def send(self, *requests: Request) -> None:
        with self._sending:
            if self._closed:
                raise HostLost
            for request in requests:
                request.sent_at = time.monotonic()
            self._waiting += requests
            self._transmit(*requests)

    def ask(self, *words: Word, path: str | None = None, limit: int = 1 << 16) -> bytes:
        request = Request(*words, path=path, limit=limit)
        self.send(request)
        return request.output()

    def close(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def _transmit(self, *requests: Request) -> None:
        try:
            self._connection.sendall(b"".join(request.text for request in requests))
        except OSError as error:
            self.close()
            raise HostLost from error
        for request in requests:
            request.text = b""

    def _read(self) -> None:
        with suppress(OSError):
            while (data := self._connection.recv(_RECEIVE_BYTES)) and self._deliver(data):
                pass
        self.close()  # first, since a blocked sender holds the lock
        with self._sending:
            self._closed = True
            while self._waiting:
                self._waiting.popleft().settle(None)

    def _deliver(self, data: bytes) -> bool:
        """False if the host said something that nobody asked for."""
        while data and self._waiting:
            reply, data = self._waiting[0].decoder.feed(data)
            if reply is not None:
                request = self._waiting.popleft()
                took = time.monotonic() - request.sent_at
                self.round_trip = min(self.round_trip or took, took)
                request.settle(reply)
        return not data
