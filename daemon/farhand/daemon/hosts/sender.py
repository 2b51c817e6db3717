"""The daemon's end of a link's scheduler."""

import trio

from farhand.daemon.pipes import Pipe
from farhand.worker.contract.outbox import Outbox, Piece

_FRAMES_PER_PACKET, _SMALL_FRAME_BYTES = 8, 4096
in_thread = trio.to_thread.run_sync


class Sender:
    def __init__(self, pipe: Pipe, tasks: trio.Nursery) -> None:
        self.outbox = Outbox(trio.current_time)
        self._pipe = pipe
        self._tasks = tasks
        self._held: list[bytes] | None = None
        self._unbegun: set[int] = set()  # calls whose first frame has not wholly gone
        self._compressing = False

    def send(self, call_id: int, frame: bytes, *, first: bool, compressible: bool) -> None:
        """The frame keeps its place among those of its call, and no other."""
        if self.outbox.passes(call_id, frame, compressible=compressible):
            return self.send_now(frame)
        if first:
            self._unbegun.add(call_id)
        self._send_pieces()

    def send_now(self, frame: bytes) -> None:
        # A call's frame goes at once. Those that follow before the scheduler comes round, as when
        # a client pipelines calls, go in groups, since a packet costs more than its frame.
        if self._held is None:
            self._held = [frame]
            self.flush()
            self._tasks.start_soon(self._stop_holding)
        else:
            self._held.append(frame)
            if len(self._held) >= _FRAMES_PER_PACKET or len(frame) > _SMALL_FRAME_BYTES:
                self.flush()

    def flush(self) -> None:
        if self._held and not self._pipe.ended:
            frames, self._held = self._held, []
            self._pipe.send(b"".join(frames))

    async def _stop_holding(self) -> None:
        self.flush()
        self._held = None

    def has_begun(self, call_id: int) -> bool:
        """If not, the worker knows nothing of the call, and never will once it is withdrawn."""
        return call_id not in self._unbegun

    def withdraw(self, call_id: int) -> None:
        self._unbegun.discard(call_id)
        if notice := self.outbox.withdraw(call_id):
            self.send_now(notice)

    def acknowledge(self, pieces: int) -> None:
        self.outbox.acknowledge(pieces)
        self._send_pieces()

    def _send_pieces(self) -> None:
        while not (self._compressing or self._pipe.ended) and (piece := self.outbox.next_piece()):
            if piece.level:
                self._compressing = True
                self._tasks.start_soon(self._compress, piece)
            else:
                self._commit(piece, piece.encode())

    async def _compress(self, piece: Piece) -> None:
        self._commit(piece, await in_thread(piece.encode))
        self._compressing = False
        self._send_pieces()

    def _commit(self, piece: Piece, encoded: bytes) -> None:
        if self.outbox.commit(piece, len(encoded)):
            if piece.end == len(piece.frame):
                self._unbegun.discard(piece.call_id)
            self.send_now(encoded)
