"""Calls to one worker, multiplexed over one pipe. Nothing that it sends is trusted."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import msgspec
import trio

from farhand.daemon.hosts.pacing import Pacer
from farhand.daemon.pipes import Pipe, Wakeup
from farhand.protocol.errors import FarhandError
from farhand.worker.contract import framing

Fields = dict[str, Any]
T = TypeVar("T")
Short = Annotated[str, msgspec.Meta(max_length=4096)]

_FORGET_SECONDS = 0.5


class Greeting(msgspec.Struct, frozen=True):
    home: Short
    login_directory: Short
    machine: Short
    epoch: Short | None
    description: Short
    native: bool


@dataclass(frozen=True, eq=False)
class Guard:
    """Path rules for a worker to apply. Each is sent to a link once."""

    rules: tuple[tuple[str, str, str, bool], ...]


class LinkLost(FarhandError):
    """The link ended with a call unanswered, so the call may or may not have run."""


def checked(fields: object, shape: type[T]) -> T:
    """Hold something that a host sent to its shape."""
    try:
        return msgspec.convert(fields, shape, builtin_types=(bytes,))
    except (msgspec.ValidationError, ValueError) as error:
        raise FarhandError("io_error", f"the host sent a malformed reply: {error}") from error


class RemoteCall:
    """A call in progress. Whoever starts one must see it to its end, or `abandon` it."""

    def __init__(self, link: "Link", call_id: int, credit: int) -> None:
        self.link = link
        self.id = call_id
        self.started = trio.current_time()
        self.outcome: tuple[int, Fields] | None = None
        self.unused_input = 0
        self.abandoned = False
        self.news = Wakeup()
        self._parts: deque[tuple[Fields, int]] = deque()
        self._granted = credit
        self._received = 0
        self._consumed = 0

    @property
    def over(self) -> bool:
        return self.outcome is not None or self.link.closed

    def accept(self, kind: int, fields: Fields, size: int) -> None:
        if kind == framing.DATA:
            if self._received >= self._granted:
                raise framing.FrameError("it sent more than it was asked for")
            if not self._received:
                self.link.download.restart()
            self._received += size
            self.link.download.delivered(size, self.link.round_trip)
            if not self.abandoned:
                self._parts.append((fields, size))
        elif kind == framing.USED:
            used = fields.get("size")
            if not isinstance(used, int) or not 0 < used <= self.unused_input:
                raise framing.FrameError("it acknowledged input that was never sent")
            self.unused_input -= used
        else:
            self.outcome = kind, fields
        self.news.ring()

    async def next_part(self) -> Fields | None:
        """The next part of a stream, or None once the call is over."""
        while not self._parts:
            if self.over:
                return None
            await self.news.wait()
        fields, size = self._parts.popleft()
        self._consumed += size
        window = self.link.download.window
        if not self.over and (room := window - (self._granted - self._consumed)) >= window // 4:
            self._granted += room
            self.link.send(framing.CREDIT, self.id, {"size": room})
        return fields

    async def finished(self) -> None:
        while not self.over:
            await self.news.wait()

    def result(self) -> Fields:
        """Of a call that is over."""
        if self.outcome is None:
            raise LinkLost("unreachable", f"the connection was lost ({self.link.why_closed})")
        kind, fields = self.outcome
        if kind == framing.ERROR:
            raise FarhandError.from_wire(fields)
        return fields

    def feed(self, data: bytes) -> None:
        """Empty `data` ends the input."""
        self.unused_input += len(data)
        self.link.send(framing.INPUT, self.id, {"data": data})

    def cancel(self) -> None:
        if not self.over:
            self.link.send(framing.CANCEL, self.id, {})

    def abandon(self) -> None:
        if not self.abandoned:
            self.abandoned = True
            self.cancel()
            self._parts.clear()
            self.link.close_if_retired()


class Link:
    greeting: Greeting

    def __init__(self, pipe: Pipe, tasks: trio.Nursery) -> None:
        self.pipe = pipe
        self.transport = ""
        self.reason = ""  # why that transport
        self.prompted = False  # a person answered a prompt for it, so it is not given up lightly
        self.retired = False
        self.why_closed = ""
        self.round_trip = math.inf  # the least seen
        self.pinged = False  # until then, `round_trip` may be only a guess
        self.download, self.upload = Pacer(), Pacer()
        self.heard = self.used = trio.current_time()
        self._tasks = tasks
        self._decoder = framing.Decoder()
        self.hello = RemoteCall(self, 0, 0)
        self._calls = {0: self.hello}
        self._last_id = 0
        self._guards: dict[Guard, int] = {}
        self._to_forget: list[str] = []
        self._keeper = trio.CancelScope()
        pipe.on_end.append(self._ended)

    @property
    def closed(self) -> bool:
        return self.pipe.ended

    @property
    def usable(self) -> bool:
        return not (self.pipe.ended or self.retired)

    @property
    def calls(self) -> int:
        return sum(not call.abandoned for call in self._calls.values())

    def send(self, kind: int, call_id: int, fields: Fields) -> None:
        try:
            frame = framing.encode(kind, call_id, fields)
        except framing.FrameError as error:
            raise FarhandError("too_large", str(error)) from error
        if not self.closed:
            self.pipe.send(frame)

    def notify(self, **fields: object) -> None:
        self.send(framing.NOTICE, 0, fields)

    def guard_id(self, guard: Guard | None) -> int:
        if guard is None:
            return 0
        if guard not in self._guards:
            self._guards[guard] = len(self._guards) + 1
            self.notify(guard=self._guards[guard], rules=guard.rules)
        return self._guards[guard]

    def start(
        self, tool: str, params: Fields, *, guard: Guard | None = None, **context: object
    ) -> RemoteCall:
        """`context` is what `worker.call.Call` takes."""
        self._last_id = self._last_id % 0xFFFF_FFFF + 1
        call = RemoteCall(self, self._last_id, self.download.window)
        context["credit"] = self.download.window
        fields = {"tool": tool, "params": params, "guard": self.guard_id(guard), "context": context}
        self.send(framing.CALL, call.id, fields)
        self._calls[call.id] = call
        return call

    async def ask(self, tool: str, **params: object) -> Fields:
        """A call of the daemon's own, which no policy applies to."""
        call = self.start(tool, params)
        try:
            await call.finished()
            return call.result()
        finally:
            call.abandon()

    def receive(self, data: bytes) -> None:
        self.heard = now = trio.current_time()
        try:
            for kind, call_id, fields, size in self._decoder.feed(data):
                if kind == framing.ALIVE:
                    continue
                if kind < framing.RESULT or (call := self._calls.get(call_id)) is None:
                    raise framing.FrameError("it answered a call that was never made")
                call.accept(kind, fields, size)
                if call.outcome is not None:
                    del self._calls[call_id]
                    self.round_trip = min(self.round_trip, now - call.started)
        except framing.FrameError as error:
            self.close(f"the host broke the protocol: {error}")
        self.close_if_retired()

    def forget(self, name: str) -> None:
        """Have a mutation's note removed, soon and along with others."""
        if not self._to_forget:
            self._tasks.start_soon(self._forget_soon)
        self._to_forget.append(name)

    async def _forget_soon(self) -> None:
        await trio.sleep(_FORGET_SECONDS)
        self.flush_notes()

    def flush_notes(self) -> None:
        if self._to_forget:
            names, self._to_forget = self._to_forget, []
            self.start("forget", {"names": names}).abandoned = True

    def retire(self) -> None:
        """Take no new calls, and close after the last of those running."""
        self.retired = True
        self.close_if_retired()

    def close_if_retired(self) -> None:
        if self.retired and not self.calls:
            self.close("it was retired")

    def close(self, why: str) -> None:
        if not self.closed:
            self.why_closed = why
            self.flush_notes()
            self.pipe.close()

    def _ended(self) -> None:
        self.why_closed = self.why_closed or self.pipe.last_words()[-300:] or "closed by the host"
        self._keeper.cancel()
        for call in self._calls.values():
            call.news.ring()
        self._calls.clear()

    async def keep(self, limits: Callable[[], tuple[float, float]]) -> None:
        """Close the link when it is dead or idle. `limits` gives the seconds for each."""
        with self._keeper:
            while True:
                dead_after, idle_after = limits()
                ping = self.start("ping", {})
                ping.abandoned = True  # so that it does not count as use
                while not ping.over:
                    # The other quarter may have passed before the ping was sent.
                    deadline = max(self.heard, ping.started) + dead_after * 3 / 4
                    if trio.current_time() >= deadline:
                        return self.close(f"the host was silent for {dead_after:g} s")
                    with trio.move_on_at(deadline):
                        await ping.finished()
                self.pinged = True
                await trio.sleep(min(dead_after / 4, idle_after / 2, 60))
                if self.calls:
                    self.used = trio.current_time()
                elif trio.current_time() - self.used > idle_after and not self.prompted:
                    return self.close("it was idle")
