"""A connection whose call gets the user's keys and the terminal's size, as they change."""

import os
import select
import time

from farhand.client.cli.arguments import Arguments
from farhand.client.cli.calls import cli_hello
from farhand.client.cli.local_terminal import STDIN, LocalTerminal, terminal_size
from farhand.client.cli.prompts import ask
from farhand.client.connection import Connection, Fields, OnData

DETACH_KEYS = "Enter ~ ."
_READ_BYTES = 1 << 14
_MAX_UNCONFIRMED_BYTES = 1 << 18
_MAX_IN_FLIGHT = 64
_CONFIRM_SECONDS = 1


class Detached(Exception):
    pass


class EscapeFilter:
    """As in ssh, `~.` at the start of a line detaches, and `~~` there types one `~`."""

    def __init__(self) -> None:
        self.detached = False
        self._at_line_start, self._holds_tilde = True, False

    def feed(self, keys: bytes) -> bytes:
        passed = bytearray()
        for key in keys:
            if self._holds_tilde:
                if key == ord("."):
                    self.detached = True
                    break
                self._holds_tilde = False
                passed += b"~" if key == ord("~") else bytes((ord("~"), key))
            elif self._at_line_start and key == ord("~"):
                self._holds_tilde = True
            else:
                passed.append(key)
            self._at_line_start = key in b"\r\n"
        return bytes(passed)


class KeyboardConnection(Connection):
    """Its calls raise Detached when the user types the keys for that.

    If the terminal `outlives_call`, keys are kept until `confirm` says that it has them, and the
    next call is given those that are left.
    """

    def __init__(
        self, arguments: Arguments, terminal: LocalTerminal, *, outlives_call: bool, reads: bool
    ) -> None:
        super().__init__(cli_hello(arguments), on_prompt=self._ask, on_notice=terminal.show_notice)
        self.confirmed = 0
        self.unconfirmed = bytearray()
        self._terminal = terminal
        self._outlives_call = outlives_call
        self._escapes = EscapeFilter()
        self._detach_by: float | None = None
        self._sent = 0  # how many of the unconfirmed keys the present call has been given
        self._reads = reads
        self._was_resized = False

    def _ask(self, prompt: Fields) -> str | None:
        with self._terminal.lent():
            return ask(prompt)

    def confirm(self, typed: int) -> None:
        count = max(0, min(typed - self.confirmed, self._sent))
        del self.unconfirmed[:count]
        self.confirmed += count
        self._sent -= count

    def pause(self, seconds: float) -> None:
        """Go on gathering keys between two calls."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self._select([], left, may_read=True)

    def _await(self, call_id: int, on_data: OnData | None, input_fd: int | None) -> Fields:
        assert self._socket is not None
        daemon, self._sent = self._socket.fileno(), 0
        in_flight: set[int] = set()
        input_ended = False
        while True:
            if keys := bytes(self.unconfirmed[self._sent :]):
                in_flight.add(self._request("input", id=call_id, data=keys))
                self._sent += len(keys)
                if not self._outlives_call:
                    self.confirm(self.confirmed + len(keys))
            if self._was_resized and not input_ended:
                self._was_resized = False
                self._request("input", id=call_id, size=terminal_size())
            if not (self._reads or self._outlives_call or input_ended):
                input_ended = True
                self._request("input", id=call_id, eof=True)
            # While the host is away nothing is answered, and the keys that detach must still work.
            may_read = self._outlives_call or len(in_flight) < _MAX_IN_FLIGHT
            if self._select([daemon], None, may_read=may_read):
                result = self._take_messages(call_id, on_data, in_flight)
                if result is not None:
                    return result

    def _select(self, others: list[int], seconds: float | None, *, may_read: bool) -> bool:
        """Wait for keys, a new size, or one of `others`. True if one of those is readable."""
        terminal = self._terminal
        if self._detach_by is not None:
            left = self._detach_by - time.monotonic()
            if left <= 0 or not self.unconfirmed:
                raise Detached
            seconds = min(seconds or left, left)
        elif may_read and self._reads and terminal.is_taken:
            has_room = len(self.unconfirmed) < _MAX_UNCONFIRMED_BYTES
            others = [*others, STDIN] if has_room else others
        ready = set(select.select([*others, terminal.resized], [], [], seconds)[0])
        if terminal.resized in ready:
            os.read(terminal.resized, 256)
            self._was_resized = True
        if STDIN in ready:
            self._read_keys()
        return bool(ready - {STDIN, terminal.resized})

    def _read_keys(self) -> None:
        keys = os.read(STDIN, _READ_BYTES)
        self._reads = bool(keys)
        self.unconfirmed += self._escapes.feed(keys) if self._terminal.has_keyboard else keys
        if self._escapes.detached:
            self._detach_by = time.monotonic() + _CONFIRM_SECONDS
