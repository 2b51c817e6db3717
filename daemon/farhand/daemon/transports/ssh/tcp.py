"""A TCP connection for asyncssh that trio drives directly.

Through asyncio's own transport, each packet takes two system calls, and a large upload takes a
fifth more CPU time.
"""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import trio

from farhand.daemon.pipes import Duplex, Wakeup


class Tcp(asyncio.Transport):
    """Passed to asyncssh as a `tunnel`, it then serves as the connection's transport."""

    def __init__(self, connection: socket.socket, tasks: trio.Nursery) -> None:
        addresses = {"sockname": connection.getsockname(), "peername": connection.getpeername()}
        super().__init__({"socket": connection, **addresses})
        self._stream = Duplex(connection, tasks)
        self._tasks = tasks
        self._gathered: list[bytes] | None = None
        self._paused = False
        self._resumed = Wakeup()

    async def create_connection(self, session_factory: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        protocol = session_factory()
        protocol.connection_made(self)
        self._tasks.start_soon(self._receive, protocol)
        return self, protocol

    async def _receive(self, protocol: asyncio.Protocol) -> None:
        try:
            while data := await self._stream.receive():
                protocol.data_received(data)
                while self._paused:
                    await self._resumed.wait()
        finally:
            self.abort()
            protocol.connection_lost(None)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Send all that is written in the block as one."""
        pieces: list[bytes] = []
        self._gathered = pieces
        try:
            yield
        finally:
            self._gathered = None
            if pieces:
                self._stream.send(b"".join(pieces))

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self._gathered is None:
            self._stream.send(bytes(data))
        else:
            self._gathered.append(bytes(data))

    def pause_reading(self) -> None:
        self._paused = True

    def resume_reading(self) -> None:
        self._paused = False
        self._resumed.ring()

    def abort(self) -> None:
        self._stream.close()
        self.resume_reading()

    close = abort


async def open_tcp(host: str, port: int, tasks: trio.Nursery) -> Tcp:
    stream = await trio.open_tcp_stream(host, port)
    connection = socket.socket(fileno=stream.socket.detach())
    try:
        return Tcp(connection, tasks)
    except OSError:
        connection.close()
        raise
