"""A blocking connection to the daemon. It imports little, so that the CLI starts quickly."""

import _socket
import _thread
import os
import select
from collections.abc import Callable, Mapping

from farhand.client.dialer import Dialer, OnNotice
from farhand.client.plain_call import Fields as Fields
from farhand.client.plain_call import encode_request
from farhand.protocol import codec
from farhand.protocol.errors import FarhandError

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

OnData = Callable[[Fields], object]
# Takes a `prompt` notification; returns the answer, or None to decline.
OnPrompt = Callable[[Fields], str | None]

RECEIVE_BYTES = 1 << 20
_umask_lock = _thread.allocate_lock()
_INPUT_PIECE_BYTES = 1 << 18
_INPUT_PIECES_IN_FLIGHT = 8


class DaemonLost(FarhandError):
    """The daemon stopped before it answered a call."""

    @classmethod
    def during(cls, method: str) -> "DaemonLost":
        from farhand.protocol.methods import METHODS  # this loads msgspec, which is slow

        stopped = f"the daemon stopped during {method}"
        if method in METHODS and METHODS[method].repeatable:
            return cls("unreachable", f"{stopped}; try again")
        return cls("outcome_unknown", f"{stopped}, which may or may not have happened")


def _umask() -> int:
    """Outside Linux it can only be read by setting it, which other threads could notice."""
    try:
        with open("/proc/self/status", "rb") as status:
            return int(status.read().partition(b"\nUmask:")[2].split()[0], 8)
    except (OSError, IndexError):
        with _umask_lock:
            umask = os.umask(0o077)
            os.umask(umask)
        return umask


def hello_params(kind: str, **fields: object) -> Fields:
    """The parameters of `hello` for this process."""
    try:
        cwd = os.getcwd()
    except FileNotFoundError:
        cwd = "/(a directory that has been removed)"  # so that relative paths fail
    umask = _umask()
    env = {name: value for name, value in os.environ.items() if name}
    return {"kind": kind, "env": env, "cwd": cwd, "umask": umask, **fields}


class Connection:
    """Makes one call at a time, and connects anew if the daemon has gone between two."""

    def __init__(
        self,
        hello: Fields,
        *,
        path: str | None = None,
        start: bool = True,
        on_prompt: OnPrompt | None = None,
        on_notice: OnNotice | None = None,
    ) -> None:
        self._dialer = Dialer(hello, path, start=start, on_notice=on_notice)
        self._on_prompt = on_prompt
        self._on_notice = on_notice
        self._socket: _socket.socket | None = None
        self._decoder = codec.Decoder()
        self._last_id = 0

    def call(
        self,
        method: str,
        params: Mapping[str, object],
        on_data: OnData | None = None,
        input_fd: int | None = None,
    ) -> Fields:
        """`input_fd` is read to its end as the call's `input`. Ctrl-C cancels the call."""
        self._last_id = call_id = self._last_id + 1
        self._send_first(call_id, method, params)
        try:
            try:
                return self._await(call_id, on_data, input_fd)
            except KeyboardInterrupt as interrupt:
                # Wait for the reply: it tells whether a mutation happened.
                self._request("cancel", id=call_id)
                try:
                    return self._await(call_id, on_data, None)
                except FarhandError as error:
                    raise interrupt if error.code == "cancelled" else error from None
        except EOFError:
            self.close()
            raise DaemonLost.during(method) from None
        except BaseException as error:
            if not isinstance(error, FarhandError):
                self.close()  # closing cancels the call
            raise

    def _send_first(self, call_id: int, method: str, params: Mapping[str, object]) -> None:
        dialer = self._dialer
        if dialer.awaits_idle_daemon and dialer.replace_daemon():
            self.close()
        if self._socket is not None:
            request = encode_request(call_id, method, dialer.adapted(method, params))
            try:
                return self._socket.sendall(request)
            except OSError:
                self.close()  # the daemon never had the whole request, so it can be sent again
        self._socket, self._decoder = dialer.open(), codec.Decoder()
        self._send(encode_request(call_id, method, dialer.adapted(method, params)))

    def _send(self, data: bytes) -> None:
        assert self._socket is not None
        try:
            self._socket.sendall(data)
        except OSError:
            return  # the next read gives the daemon's error, if it sent one, and then the end

    def _request(self, method: str, **params: object) -> int:
        self._last_id += 1
        self._send(encode_request(self._last_id, method, params))
        return self._last_id

    def _await(self, call_id: int, on_data: OnData | None, input_fd: int | None) -> Fields:
        in_flight: set[int] = set()
        while True:
            may_feed = input_fd is not None and len(in_flight) < _INPUT_PIECES_IN_FLIGHT
            if input_fd is not None and may_feed and self._input_is_first(input_fd):
                data = os.read(input_fd, _INPUT_PIECE_BYTES)
                in_flight.add(self._request("input", id=call_id, data=data, eof=not data))
                input_fd = input_fd if data else None
                continue
            if (result := self._take_messages(call_id, on_data, in_flight)) is not None:
                return result

    def _take_messages(
        self, call_id: int, on_data: OnData | None, in_flight: set[int]
    ) -> Fields | None:
        """Wait for the daemon to send something. Returns the call's result if that has come."""
        for message in self._receive():
            if message[0] == codec.NOTIFICATION:
                self._notified(call_id, message[1], message[2][0], on_data)
            elif message[2] is not None and message[1] in (call_id, None):
                if message[1] != call_id:
                    self.close()  # the connection itself was refused
                raise self._dialer.explained(FarhandError.from_wire(message[2]))
            elif message[1] == call_id:
                result: Fields = message[3]
                return result
            else:
                in_flight.discard(message[1])
        return None

    def _input_is_first(self, input_fd: int) -> bool:
        assert self._socket is not None
        daemon = self._socket.fileno()
        return daemon not in select.select([daemon, input_fd], [], [])[0]

    def _receive(self) -> "list[list[Any]]":
        assert self._socket is not None
        try:
            data = self._socket.recv(RECEIVE_BYTES)
        except OSError:
            data = b""
        if not data:
            raise EOFError
        return self._decoder.feed(data)

    def _notified(self, call_id: int, method: str, fields: Fields, on_data: OnData | None) -> None:
        if method == "prompt" and self._on_prompt is not None:
            answer = self._on_prompt(fields)
            if fields["prompt"] is not None:
                self._request("answer", prompt=fields["prompt"], text=answer)
        elif method == "notice" and self._on_notice is not None:
            self._on_notice(f"{fields['host']}: {fields['text']}")
        elif method == "data" and fields.pop("id") == call_id and on_data is not None:
            try:
                on_data(fields)
            except FarhandError:
                self.close()  # the error is `on_data`'s own, and closing cancels the call
                raise

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None
