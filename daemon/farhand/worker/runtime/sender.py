"""The worker's end of a link's scheduler. Any thread may send."""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress

from farhand.worker.contract.outbox import Outbox


class Sender:
    def __init__(self, output: int) -> None:
        self.outbox = Outbox(time.monotonic)
        self.lock = threading.RLock()  # over the outbox and the output
        self._output = output
        self._news = threading.Condition(self.lock)
        threading.Thread(target=self._send_pieces, daemon=True).start()

    def send(self, call_id: int, frame: bytes, *, compressible: bool = True) -> None:
        """The frame keeps its place among those of its call, and no other."""
        with self.lock:
            if self.outbox.passes(call_id, frame, compressible=compressible):
                self.send_now(frame)
            else:
                self._news.notify()

    def send_now(self, data: bytes) -> None:
        rest = memoryview(data)
        # A dead link shows as the end of the input, which is where it is dealt with.
        with self.lock, suppress(ConnectionError):
            while rest:
                rest = rest[os.write(self._output, rest) :]

    def acknowledge(self, pieces: int) -> None:
        with self.lock:
            self.outbox.acknowledge(pieces)
            self._news.notify()

    def _send_pieces(self) -> None:
        while True:
            with self.lock:
                while (piece := self.outbox.next_piece()) is None:
                    self._news.wait()
            encoded = piece.encode()
            with self.lock:
                if self.outbox.commit(piece, len(encoded)):
                    self.send_now(encoded)
            del piece, encoded  # or a large frame would be kept until the next
