"""The scheduler at each end of a link: which bytes go next, and whether they are compressed.

A small frame goes at once. Any other waits here, behind only those of its own call, and goes in
pieces as the window allows. This module does no I/O and takes no lock.
"""

from __future__ import annotations

import zlib
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from . import framing
from .window import Window

_SMALL_BYTES = 16 << 10
_WORTH_COMPRESSING_BYTES = 256
_SAMPLE_BYTES = 4 << 10
_USUAL_RATIO = 3
# The bytes a second below which a link is slower than zlib's usual level, and than its quickest.
_THOROUGH_BELOW, _QUICK_BELOW = 4e6, 14e6
_NEAR_SECONDS = 0.002  # a link this short that seems slow is more likely to have a busy end
# On a link that is short and fast, receipts would slow a copy by a third. So after one has shown it
# to be such, frames of up to this size go whole for this long.
_TRUSTED_BYTES, _TRUSTED_SECONDS = 2 << 20, 0.1


class _Queue:
    """The frames of one call."""

    def __init__(self, compressible: bool) -> None:
        self.frames: deque[bytes] = deque()
        self.offset = 0  # into the first
        self.compressible = compressible

    @property
    def left(self) -> int:
        return len(self.frames[0]) - self.offset


class Piece(NamedTuple):
    call_id: int
    queue: _Queue
    frame: bytes
    start: int
    end: int
    level: int  # of compression, or 0

    def encode(self) -> bytes:
        """This touches nothing that changes, so any thread may run it."""
        return framing.encode_piece(self.call_id, self.frame, self.start, self.end, self.level)


class Outbox:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.window = Window()
        self._clock = clock
        self._queues: dict[int, _Queue] = {}  # in the order that their first frames fell due
        self._shortests_turn = False
        self._passed_bytes, self._passed_until = 0, 0.0
        self._trusted_until = 0.0
        self._rested_at: float | None = None  # when the sender last had to wait, if it is busy

    @property
    def _narrow(self) -> bool:
        """Whether the link is slower than compression, or is not yet known to be faster."""
        near = self.window.round_trip < _NEAR_SECONDS
        return self.window.rate < (_THOROUGH_BELOW if near else _QUICK_BELOW)

    def holds(self, call_id: int) -> bool:
        return call_id in self._queues

    def passes(self, call_id: int, frame: bytes, *, compressible: bool = True) -> bool:
        """Whether the caller should send the frame now. If not, it has been queued."""
        if call_id not in self._queues:
            now = self._clock()
            if now < self._trusted_until and len(frame) <= _TRUSTED_BYTES:
                return True
            if len(frame) <= _SMALL_BYTES:
                # These get no receipt, so a flood of them is held to a share of the link by time.
                if now >= self._passed_until:
                    self._passed_bytes, self._passed_until = 0, now + self.window.seconds
                if self._passed_bytes < self.window.size // 4:
                    self._passed_bytes += len(frame)
                    return True
                self.window.held_back(len(frame))
            self._queues[call_id] = _Queue(compressible)
        self._queues[call_id].frames.append(frame)
        return False

    def next_piece(self) -> Piece | None:
        """What to encode next, if anything may go. Give it to `commit` before asking again."""
        if not self._queues or not self.window.has_room():
            self._rested_at = None
            return None
        call_id = self._next_call()
        queue, size = self._queues[call_id], self.window.piece_bytes
        frame, start, level = queue.frames[0], queue.offset, 0
        if queue.left < size * 3 // 2:
            size = queue.left  # a short tail is not worth a piece of its own
        # Compressing a small frame saves time only when the link is full.
        worth_it = len(frame) > _SMALL_BYTES or self.window.crowded(self._clock())
        if worth_it and queue.compressible and self._narrow:
            more = min(size * _USUAL_RATIO, framing.MAX_INFLATED_BYTES, queue.left)
            if _looks_compressible(frame, start, start + more):
                size, level = more, self._level()
        return Piece(call_id, queue, frame, start, min(start + size, len(frame)), level)

    def _next_call(self) -> int:
        """The shortest frame and the oldest take turns, so neither kind can shut the other out."""
        oldest, *others = self._queues
        self._shortests_turn = not self._shortests_turn
        if not (others and self._shortests_turn):
            return oldest
        queues = self._queues
        begun = sum(len(queues[each].frames[0]) for each in others if queues[each].offset)
        room = max(framing.MAX_OVERTAKING_BYTES - begun, _SAMPLE_BYTES)
        allowed = [each for each in others if queues[each].offset or queues[each].left <= room]
        return min(oldest, *allowed, key=lambda each: queues[each].left) if allowed else oldest

    def _level(self) -> int:
        now = self._clock()
        if self._rested_at is None:
            self._rested_at = now
        elif now - self._rested_at > 2 * self.window.seconds:
            # The link has been waiting for the compressor, so it is wider than it has shown.
            self.window.rate *= 2
            self._rested_at = now
        return 6 if self.window.rate < _THOROUGH_BELOW else 1

    def commit(self, piece: Piece, size: int) -> bool:
        """Whether to send a piece that came to `size` bytes. Its call may have been withdrawn."""
        queue = piece.queue
        if self._queues.get(piece.call_id) is not queue:
            return False
        self.window.sent(size, self._clock())
        queue.offset = piece.end
        if not queue.left:
            queue.frames.popleft()
            queue.offset = 0
            del self._queues[piece.call_id]
            if queue.frames:
                self._queues[piece.call_id] = queue
        return True

    def acknowledge(self, pieces: int) -> None:
        for _ in range(pieces):
            self.window.arrived(self._clock())
        if self.window.round_trip < _NEAR_SECONDS and self.window.rate > _QUICK_BELOW:
            self._trusted_until = self._clock() + _TRUSTED_SECONDS

    def withdraw(self, call_id: int) -> bytes:
        """Drop what a call has queued. Returns what to send so that the far end drops it too."""
        queue = self._queues.pop(call_id, None)
        return framing.encode_withdrawal(call_id) if queue is not None and queue.offset else b""


def _looks_compressible(frame: bytes, start: int, end: int) -> bool:
    if end - start <= _SAMPLE_BYTES:
        return end - start > _WORTH_COMPRESSING_BYTES
    middle = (start + end - _SAMPLE_BYTES) // 2
    return len(zlib.compress(frame[middle : middle + _SAMPLE_BYTES], 1)) < 0.95 * _SAMPLE_BYTES
