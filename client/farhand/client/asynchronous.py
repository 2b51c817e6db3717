"""The async client, for asyncio and trio alike."""

import inspect
import itertools
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self, TypeVar, Unpack

import anyio
import anyio.abc
import anyio.to_thread

from farhand.client.connection import RECEIVE_BYTES, DaemonLost, Fields, OnData
from farhand.client.dialer import Dialer
from farhand.client.plain_call import encode_request
from farhand.client.replacement import log_notice
from farhand.client.tools import NESTED_CALL, BaseClient, CommonParams, Path, read_bytes_params
from farhand.protocol import codec
from farhand.protocol.errors import FarhandError

T = TypeVar("T")


async def _in_thread(wait_for_daemon: Callable[[], T]) -> T:
    """A frozen daemon must not keep a task from being cancelled."""
    return await anyio.to_thread.run_sync(wait_for_daemon, abandon_on_cancel=True)


class _Call:
    def __init__(self, method: str, on_data: OnData | None) -> None:
        self.method = method
        self.on_data = on_data
        self.outcome: Fields | Exception | None = None
        self.done = anyio.Event()

    def finish(self, outcome: Fields | Exception) -> None:
        if self.outcome is None:
            self.outcome = outcome
            self.done.set()


class _Channel:
    """One connection, with its calls in flight."""

    def __init__(self, connection: socket.socket, tasks: anyio.abc.TaskGroup) -> None:
        self.calls: dict[int, _Call] = {}
        self.open = True
        self.task_in_on_data: int | None = None
        self._socket = connection
        self._tasks = tasks
        self._unsent = bytearray()
        connection.setblocking(False)
        tasks.start_soon(self._listen)

    def send(self, data: bytes) -> None:
        """Never waits, so that a cancellation cannot cut a message in two. May raise OSError."""
        if not self._unsent:
            with suppress(BlockingIOError):
                data = data[self._socket.send(data) :]
            if data:
                self._tasks.start_soon(self._flush)
        self._unsent += data

    async def _flush(self) -> None:
        with suppress(OSError, ValueError, anyio.ClosedResourceError):
            while self._unsent:
                await anyio.wait_writable(self._socket)
                with suppress(BlockingIOError):
                    del self._unsent[: self._socket.send(self._unsent)]

    async def _listen(self) -> None:
        decoder, refusal = codec.Decoder(), None
        try:
            while refusal is None and (data := await self._receive()):
                for message in decoder.feed(data):
                    if message[0] == codec.NOTIFICATION:
                        await self._notified(message[2][0])
                    elif message[1] in self.calls:
                        failure = message[2] and FarhandError.from_wire(message[2])
                        self.calls.pop(message[1]).finish(failure or message[3])
                    elif message[1] is None:
                        refusal = message[2]
        finally:
            self.open = False
            for call in self.calls.values():
                call.finish(
                    FarhandError.from_wire(refusal) if refusal else DaemonLost.during(call.method)
                )
            anyio.notify_closing(self._socket)
            self._socket.close()

    async def _receive(self) -> bytes:
        while True:
            await anyio.wait_readable(self._socket)
            try:
                return self._socket.recv(RECEIVE_BYTES)
            except BlockingIOError:
                continue
            except OSError:
                return b""

    async def _notified(self, fields: Fields) -> None:
        call = self.calls.get(fields.pop("id"))
        if call is not None and call.on_data is not None and call.outcome is None:
            self.task_in_on_data = anyio.get_current_task().id
            try:
                if inspect.isawaitable(pending := call.on_data(fields)):
                    await pending
            except Exception as error:
                call.finish(error)  # an error in `on_data` ends only its own call
            finally:
                self.task_in_on_data = None


class AsyncClient(BaseClient[Awaitable[Fields]]):
    """Like `Client`, inside `async with`. Calls from many tasks run at once on one connection.

    Cancelling a task cancels its call on the host.
    """

    def _prepare(self, hello: Fields, socket_path: str | None) -> None:
        self._dialer = Dialer(hello, socket_path, start=True, on_notice=log_notice)
        self._ids = itertools.count(1)
        self._channel: _Channel | None = None
        self._tasks: anyio.abc.TaskGroup | None = None

    async def __aenter__(self) -> Self:
        self._connecting = anyio.Lock()
        self._tasks = await anyio.create_task_group().__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks, self._tasks = self._tasks, None
        if tasks is not None:
            tasks.cancel_scope.cancel()
            await tasks.__aexit__(None, None, None)  # the body's exception goes on unwrapped

    async def _send(self, call_id: int, method: str, params: Fields) -> _Channel:
        if self._tasks is None:
            raise RuntimeError("use an AsyncClient inside `async with`")
        channel, dialer = self._channel, self._dialer

        def request() -> bytes:
            return encode_request(call_id, method, dialer.adapted(method, params))

        if channel is not None and channel.task_in_on_data == anyio.get_current_task().id:
            raise RuntimeError(NESTED_CALL)
        settled = not (self._connecting.locked() or dialer.awaits_idle_daemon)
        if settled and channel is not None and channel.open:
            with suppress(OSError):  # the daemon has gone, and never saw this request
                channel.send(request())
                return channel
            channel.open = False
        async with self._connecting:  # calls leave it in the order that they came
            if dialer.awaits_idle_daemon and await _in_thread(dialer.replace_daemon):
                self._channel = None
            if (channel := self._channel) is None or not channel.open:
                raw = await _in_thread(dialer.open)
                self._channel = channel = _Channel(socket.socket(fileno=raw.detach()), self._tasks)
            try:
                channel.send(request())
            except OSError as error:
                raise FarhandError("unreachable", "the daemon hung up; try again") from error
            return channel

    async def call(
        self, method: str, /, *, on_data: OnData | None = None, **params: object
    ) -> Fields:
        """Any method of the protocol. `on_data` may be async; replies wait while it runs."""
        call_id, call = next(self._ids), _Call(method, on_data)
        channel = await self._send(call_id, method, params)
        channel.calls[call_id] = call
        try:
            await call.done.wait()
        finally:
            if channel.calls.pop(call_id, None) is not None:
                with suppress(OSError, RuntimeError):
                    channel.send(encode_request(next(self._ids), "cancel", {"id": call_id}))
        assert call.outcome is not None
        if isinstance(call.outcome, FarhandError):
            raise self._dialer.explained(call.outcome)
        if isinstance(call.outcome, Exception):
            raise call.outcome
        return call.outcome

    async def read_bytes(self, path: Path, **common: Unpack[CommonParams]) -> bytes:
        parts: list[Fields] = []
        await self.call("read", on_data=parts.append, **read_bytes_params(path, common))
        return b"".join(part["data"] for part in parts)
