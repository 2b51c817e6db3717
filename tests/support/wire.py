"""A blocking client written from docs/protocol.md alone, so that tests hold the daemon to it."""

import itertools
import os
import socket
from collections import defaultdict, deque
from contextlib import contextmanager
from types import SimpleNamespace

import msgpack

# The methods that do not take `host`, `cwd` and the other parameters of a tool.
_NOT_TOOLS = {
    *("hello", "cancel", "input", "answer", "askpass", "status", "hosts", "shutdown"),
    *("each", "fences", "fence_clear", "log"),
}


class WireError(Exception):
    """An error reply. `fields` is the whole map."""

    def __init__(self, fields):
        super().__init__(f"{fields['code']}: {fields['message']}")
        self.code, self.message, self.fields = fields["code"], fields["message"], fields


@contextmanager
def fails(code):
    """Assert that the block raises a WireError with `code`.

    Afterwards, what it yields has the `error`, and its `code`, `message` and `fields`.
    """
    caught = SimpleNamespace()
    try:
        yield caught
    except WireError as error:
        if error.code != code:
            raise AssertionError(f"expected {code}, got {error}") from error
        vars(caught).update(vars(error), error=error)
    else:
        raise AssertionError(f"expected {code}, but the call succeeded")


class Wire:
    """One connection, for one thread. `timeout` seconds of silence raise TimeoutError."""

    def __init__(self, socket_path, *, timeout=60):
        self.defaults = {}
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(timeout)
        try:
            self.socket.connect(str(socket_path))
        except OSError:
            self.socket.close()
            raise
        self._ids = itertools.count(1)
        self._unpacker = msgpack.Unpacker(unicode_errors="surrogateescape", max_buffer_size=0)
        self._replies = {}
        self._data = defaultdict(list)
        self._data_taken = defaultdict(int)
        self._prompts = deque()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def call(self, method, /, **params):
        return self.wait(self.send(method, **params))

    def send(self, method, /, **params):
        """Send a request and return its id. A Path goes as its text."""
        if method not in _NOT_TOOLS:
            params = self.defaults | params
        id = next(self._ids)
        message = [0, id, method, [params]]
        self.socket.sendall(
            msgpack.packb(message, unicode_errors="surrogateescape", default=os.fspath)
        )
        return id

    def wait(self, id):
        while id not in self._replies:
            self._receive()
        error, result = self._replies[id]
        if error is not None:
            raise WireError(error)
        return result

    def data(self, id):
        """Every `data` notification for `id` that has been received, without waiting for more."""
        return list(self._data[id])

    def next_data(self, id):
        """The first `data` notification for `id` that this method has not yet returned."""
        while self._data_taken[id] == len(self._data[id]):
            if id in self._replies:
                raise AssertionError(f"the call ended with no more data: {self.wait(id)}")
            self._receive()
        self._data_taken[id] += 1
        return self._data[id][self._data_taken[id] - 1]

    def next_prompt(self):
        while not self._prompts:
            self._receive()
        return self._prompts.popleft()

    def _receive(self):
        while (message := next(self._unpacker, None)) is None:
            if not (chunk := self.socket.recv(256 * 1024)):
                raise ConnectionError("the daemon closed the connection")
            self._unpacker.feed(chunk)
        match message:
            case [1, None, error, _]:
                raise WireError(error)
            case [1, id, error, result]:
                self._replies[id] = error, result
            case [2, "data", [fields]]:
                self._data[fields["id"]].append(fields)
            case [2, "prompt", [fields]]:
                self._prompts.append(fields)
            case _:
                raise AssertionError(f"not in the protocol: {message!r:.200}")


def edit(wire, path, old, new, **params):
    return wire.call("edit", path=path, edits=[{"old_text": old, "new_text": new}], **params)
