"""The process that owns a job's terminal, and so lets it outlive the worker, link and daemon.

It runs as the job's command, under the supervisor of every job: its stdout is the log and its exit
status the job's. Workers reach it through a socket in the job's directory. Keys pass only through
memory.

A worker first sends a `typist`, and how many bytes that typist has `typed` before. The holder
counts what it has taken from each, and drops what is sent a second time. Then come `keys`, a new
`size`, how far the output has been `read`, or a request to `draw`. The holder sends a greeting,
then output as it comes, and last, to a person who has had all of it, the `exit_code`.

The program is held back for a reader that is slow, as it is by ssh, but not for one that has
stopped. A reader that falls behind what is kept gets the screen in place of what it missed.
"""

from __future__ import annotations

import os
import re
import select
import signal
import socket
import termios
import time
from contextlib import suppress
from typing import Any, Callable

from farhand.worker.contract.terminal import Message, Unpacker, pack
from farhand.worker.system.pseudoterminal import Pseudoterminal, signal_groups
from farhand.worker.terminals.drawing import QUESTION, Screens, whole_length

SOCKET, SIZE = "socket", "size"  # names in the job's directory
_KEPT_BYTES = 1 << 20
_PIECE_BYTES = 1 << 16
_MAX_LAG_BYTES = 1 << 17
_MAX_WAITING_KEYS = 1 << 16
_MAX_PROMPT_BYTES = 1024
_MAX_TYPISTS = 4096
_MAX_PEERS = 200  # others wait their turn
_STOPPED_SECONDS = 1  # after which a reader that has taken nothing is no longer waited for
_RECEIPT_SECONDS = 0.05  # for which the count of keys waits for output to travel with
_LOG_SECONDS = 0.005  # for which output is gathered, as each write costs the supervisor much
_RESIZE_SECONDS = 0.1
_KILL_SECONDS = 1.5
_ANSWERABLE = re.compile(rb"\x1b\[(0?c|5n|6n)")


class _Typist:
    def __init__(self, typed: int, began: int) -> None:
        self.typed = typed
        self.began = began  # the offset of the output when it first came


class _Peer:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.socket = connection
        self.messages = Unpacker()
        self.unsent = b""
        self.progressed = time.monotonic()
        self.typist: _Typist | None = None  # until it has said who it is, it is sent nothing
        self.is_person = False
        self.offset = 0
        self.live_from = 0  # the output before this was printed before it came
        self.position = self.receipted = 0  # of its next key, and as it was last told
        self.receipt_due = 0.0


class _Holder:
    def __init__(self, spec: dict[str, Any]) -> None:
        self._signals, signalled = os.pipe()
        os.set_blocking(signalled, False)
        signal.set_wakeup_fd(signalled)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{SOCKET}.new")
        self._listener.listen(64)
        self._terminal = Pseudoterminal(**spec)
        os.rename(f"{SOCKET}.new", SOCKET)  # it has its name only once it can be connected to
        self._screens = Screens(spec["size"])
        self._kept = bytearray()
        self._unlogged = bytearray()
        self._unfinished = b""
        self._end = self._read = 0  # of all output, and of what has been returned to a caller
        self._keys = bytearray()
        self._peers: dict[int, _Peer] = {}
        # People are kept apart, so that an agent's many calls cannot push one out.
        self._people: dict[str, _Typist] = {}
        self._callers: dict[str, _Typist] = {}
        self._timers: dict[Callable[[], None], float] = {}
        self._doomed: set[int] = set()  # the process groups that a kill found

    def run(self) -> int:
        terminal = self._terminal
        while (status := terminal.child.poll()) is None:
            self._step(running=True)
        self._kill()
        self._publish(self._unfinished + terminal.drain())
        self._write_log()
        while any(map(self._is_catching_up, self._peers.values())):
            self._step(running=False)
        exit_code = 128 - status if status < 0 else status
        for peer in self._peers.values():
            with suppress(OSError):
                if peer.is_person and not peer.unsent:
                    peer.socket.send(pack(exit_code=exit_code))
        with suppress(OSError):
            os.unlink(SOCKET)
        return exit_code

    def _step(self, *, running: bool) -> None:
        terminal, peers = self._terminal, self._peers.values()
        awaited = [p for p in peers if self._is_catching_up(p)]
        held = not running or any(self._end - p.offset > _MAX_LAG_BYTES for p in awaited)
        readers = [self._signals]
        readers += [self._listener.fileno()] if len(peers) < _MAX_PEERS else []
        readers += [terminal.fd] if not (held or terminal.has_ended) else []
        has_room = len(self._keys) < _MAX_WAITING_KEYS
        readers += [fd for fd, peer in self._peers.items() if has_room or not peer.is_person]
        writers = [fd for fd, peer in self._peers.items() if peer.unsent]
        writers += [terminal.fd] if self._keys else []
        times = [*self._timers.values(), *(p.progressed + _STOPPED_SECONDS for p in awaited)]
        times += [p.receipt_due for p in peers if self._owes_receipt(p) and not p.unsent]
        seconds = max(0.0, min(times) - time.monotonic()) if times else None
        # macOS cannot poll a terminal, and this process has few enough descriptors for select.
        readable = select.select(readers, writers, [], seconds)[0]

        if self._signals in readable and signal.SIGTERM in os.read(self._signals, 256):
            self._terminate()
        if self._listener.fileno() in readable:
            with suppress(OSError):
                peer = _Peer(self._listener.accept()[0])
                self._peers[peer.socket.fileno()] = peer
        for fd in readable:
            if fd in self._peers:
                self._receive(self._peers[fd])
        if self._keys:
            del self._keys[: terminal.write(bytes(self._keys))]
        if terminal.fd in readable:
            output = self._unfinished + terminal.read()
            length = whole_length(output)
            self._unfinished = output[length:]
            self._publish(output[:length])
        else:
            self._send_to_all()
        for action in [action for action, due in self._timers.items() if due <= time.monotonic()]:
            del self._timers[action]
            action()

    def _is_catching_up(self, peer: _Peer) -> bool:
        return bool(peer.unsent) and time.monotonic() < peer.progressed + _STOPPED_SECONDS

    @staticmethod
    def _owes_receipt(peer: _Peer) -> bool:
        return peer.typist is not None and peer.typist.typed != peer.receipted

    def _terminate(self) -> None:
        """An interactive shell ignores SIGTERM, and passes SIGHUP on to its jobs."""
        self._doomed |= self._terminal.groups()
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGCONT):
            signal_groups(self._doomed, number)
        self._timers.setdefault(self._kill, time.monotonic() + _KILL_SECONDS)

    def _kill(self) -> None:
        signal_groups(self._doomed, signal.SIGKILL)

    # Output

    def _publish(self, output: bytes) -> None:
        self._kept += output
        self._end += len(output)
        self._screens.add(output)
        del self._kept[:-_KEPT_BYTES]
        self._send_to_all()
        if not any(peer.is_person for peer in self._peers.values()):
            self._answer_questions(output)
        self._unlogged += output
        if len(self._unlogged) >= _PIECE_BYTES:
            self._write_log()
        elif output:
            self._timers.setdefault(self._write_log, time.monotonic() + _LOG_SECONDS)

    def _write_log(self) -> None:
        with suppress(BrokenPipeError):
            while self._unlogged:
                del self._unlogged[: os.write(1, self._unlogged)]
        self._unlogged.clear()

    def _answer_questions(self, output: bytes) -> None:
        """Some programs wait for ever to hear what the terminal is, or where its cursor is."""
        rows, columns = self._screens.size
        for found in _ANSWERABLE.finditer(output):
            # A program finds the terminal's size by moving far beyond it, and then asking.
            measures = b"999" in output[max(0, found.start() - 16) : found.start()]
            cursor = b"\x1b[%d;%dR" % (rows, columns if measures else 1)
            if len(self._keys) < _MAX_WAITING_KEYS:
                self._keys += {b"6n": cursor, b"5n": b"\x1b[0n"}.get(found[1], b"\x1b[?1;2c")

    def _between(self, start: int, end: int) -> bytes:
        first = self._end - len(self._kept)
        return bytes(self._kept[max(0, start - first) : max(0, end - first)])

    def _send_to_all(self) -> None:
        for peer in list(self._peers.values()):
            try:
                while peer.unsent or self._prepare_next(peer):
                    peer.unsent = peer.unsent[peer.socket.send(peer.unsent) :]
                    peer.progressed = time.monotonic()
            except BlockingIOError:
                pass
            except OSError:
                self._drop(peer)

    def _prepare_next(self, peer: _Peer) -> bool:
        if peer.typist is None:
            return False
        if (lag := self._end - peer.offset) > len(self._kept):
            self._queue_screen(peer, self._screens.replay(), skipped=lag)
        elif lag:
            is_old = peer.offset < peer.live_from
            data = self._between(
                peer.offset, peer.live_from if is_old else peer.offset + _PIECE_BYTES
            )
            data = data[: whole_length(data) or None]
            peer.offset += len(data)
            # An old question has been answered, or given up on. A late answer would be typed.
            self._queue(peer, QUESTION.sub(b"", data) if is_old else data)
        elif self._owes_receipt(peer) and time.monotonic() >= peer.receipt_due:
            self._queue(peer, b"")
        return bool(peer.unsent)

    def _queue(self, peer: _Peer, data: bytes, skipped: int = 0) -> None:
        assert peer.typist is not None
        peer.receipted = typed = peer.typist.typed
        peer.unsent += pack(data=data, next_offset=peer.offset, typed=typed, skipped=skipped)

    def _queue_screen(self, peer: _Peer, drawing: bytes, skipped: int = 0) -> None:
        peer.offset = self._end
        self._queue(peer, drawing, skipped)
        self._mend_screen()

    def _mend_screen(self) -> bool:
        """Have the program repaint, if part of its screen was not kept. Only a new size does so."""
        if not self._screens.current.damaged:
            return False
        self._screens.current.damaged = False
        rows, columns = self._screens.size
        self._terminal.resize((rows, columns - 1 or 2))
        self._timers[self._apply_size] = time.monotonic() + _RESIZE_SECONDS
        return True

    def _apply_size(self) -> None:
        self._terminal.resize(self._screens.size)

    # Input

    def _drop(self, peer: _Peer) -> None:
        del self._peers[peer.socket.fileno()]
        peer.socket.close()

    def _receive(self, peer: _Peer) -> None:
        try:
            data = peer.socket.recv(_PIECE_BYTES)
        except OSError:
            data = b""
        if not data:
            return self._drop(peer)
        for message in peer.messages.feed(data):
            if message.get("size") and message["size"] != self._screens.size:
                self._resize(message["size"])
            if "typist" in message:
                self._greet(peer, message)
            if "keys" in message:
                self._take_keys(peer, message["keys"])
            if "read" in message:
                self._read = max(self._read, message["read"])
            if "draw" in message:
                wanted = self._screens.is_alternate or not message["only_alternate"]
                peer.unsent += pack(
                    drawing=self._screens.repaint() if wanted else None,
                    size=self._screens.size,
                    mending=wanted and message["draw"] and self._mend_screen(),
                )

    def _resize(self, size: tuple[int, int]) -> None:
        self._screens.size = size
        self._apply_size()
        with suppress(OSError):  # it is wanted only for the screen of a job that has ended
            os.symlink("{}x{}".format(*size), f"{SIZE}.new")
            os.rename(f"{SIZE}.new", SIZE)

    def _greet(self, peer: _Peer, hello: Message) -> None:
        known = self._people if hello["person"] else self._callers
        typist = known.pop(hello["typist"], None) or _Typist(hello["typed"], self._end)
        known[hello["typist"]] = typist
        if len(known) > _MAX_TYPISTS:
            del known[next(iter(known))]
        # A worker whose link has died silently can stay connected for a long time.
        for stale in [other for other in self._peers.values() if other.typist is typist]:
            self._drop(stale)
        peer.typist, peer.position, peer.is_person = typist, hello["typed"], hello["person"]
        peer.live_from = self._end
        if peer.is_person:
            return self._resume(peer, hello["offset"], hello["repaint"])
        peer.offset = self._read if hello["unread"] else typist.began
        before = self._between(peer.offset - _MAX_PROMPT_BYTES, peer.offset)
        peer.unsent += pack(
            offset=peer.offset,
            unread=max(0, peer.offset - self._read),
            prompt=b"" if self._screens.is_alternate else before.rpartition(b"\n")[2],
            size=self._screens.size,
            typed=typist.typed,
            is_full=len(self._keys) >= _MAX_WAITING_KEYS,
            edits_lines=self._terminal.has_mode(termios.ICANON),
            echoes=self._terminal.has_mode(termios.ECHO),
            application_keys=self._screens.wants_application_keys,
        )

    def _resume(self, peer: _Peer, offset: int | None, repaint: bool) -> None:
        """With `repaint`, the viewer has written on its screen, which only scrolling can bear."""
        screens = self._screens
        if offset is None or offset > self._end:
            return self._queue_screen(peer, screens.replay())
        peer.offset = offset
        if not self._prepare_next(peer):
            self._queue(peer, b"")
        if repaint and (screens.is_alternate or screens.current.places_cursor()):
            self._queue_screen(peer, screens.repaint())

    def _take_keys(self, peer: _Peer, keys: bytes) -> None:
        assert peer.typist is not None
        if not self._owes_receipt(peer):
            peer.receipt_due = time.monotonic() + _RECEIPT_SECONDS
        self._keys += keys[max(0, peer.typist.typed - peer.position) :]
        peer.position += len(keys)
        peer.typist.typed = max(peer.typist.typed, peer.position)


def hold(directory: str, spec: dict[str, Any]) -> int:
    """Run the command that `spec` describes, and return its status as a shell gives it."""
    try:
        os.chdir(directory)  # the socket's whole path may be too long to bind
        holder = _Holder(spec)
    except OSError as error:
        os.write(1, os.fsencode(f"farhand: the terminal could not be set up: {error}\n"))
        return 126
    return holder.run()
