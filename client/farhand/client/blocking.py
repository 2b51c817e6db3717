"""The blocking client."""

import threading
from collections.abc import Callable
from typing import Any, Self, Unpack

from farhand.client.connection import Connection
from farhand.client.tools import (
    NESTED_CALL,
    Path,
    Tools,
    Where,
    library_greeting,
    plain,
    whole_file,
)


class Client(Tools):
    """Failures raise FarhandError. Threads may share one, and take turns.

    `host` and `cwd` are its defaults. Clients of one `name` share what they have read. `hello` is
    passed to the protocol's method of that name.
    """

    def __init__(
        self,
        host: str | None = None,
        *,
        cwd: Path | None = None,
        name: str | None = None,
        socket_path: Path | None = None,
        **hello: object,
    ) -> None:
        self._connection = Connection(
            library_greeting(host, cwd, name, hello), path=plain(socket_path)
        )
        self._lock = threading.RLock()
        self._calling = False

    def call(
        self,
        method: str,
        /,
        *,
        on_data: Callable[[dict[str, Any]], object] | None = None,
        **params: object,
    ) -> dict[str, Any]:
        """Any method of the protocol. `on_data` gets its `data` notifications."""
        with self._lock:
            if self._calling:
                raise RuntimeError(NESTED_CALL)
            try:
                self._calling = True
                return self._connection.call(method, params, on_data)
            finally:
                self._calling = False

    def read_bytes(self, path: Path, **where: Unpack[Where]) -> bytes:
        parts: list[dict[str, Any]] = []
        self.call("read", on_data=parts.append, **whole_file(path, where))
        return b"".join(part["data"] for part in parts)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
