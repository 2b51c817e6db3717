"""The blocking client."""

import threading
from typing import Self, Unpack

from farhand.client.connection import Connection, Fields, OnData
from farhand.client.replacement import log_notice
from farhand.client.tools import NESTED_CALL, BaseClient, CommonParams, Path, read_bytes_params


class Client(BaseClient[Fields]):
    """Failures raise FarhandError. Threads may share one, and take turns."""

    def _prepare(self, hello: Fields, socket_path: str | None) -> None:
        self._connection = Connection(hello, path=socket_path, on_notice=log_notice)
        self._lock = threading.RLock()
        self._in_call = False

    def call(self, method: str, /, *, on_data: OnData | None = None, **params: object) -> Fields:
        """Any method of the protocol. `on_data` gets its `data` notifications."""
        with self._lock:
            if self._in_call:
                raise RuntimeError(NESTED_CALL)
            try:
                self._in_call = True
                return self._connection.call(method, params, on_data)
            finally:
                self._in_call = False

    def read_bytes(self, path: Path, **common: Unpack[CommonParams]) -> bytes:
        parts: list[Fields] = []
        self.call("read", on_data=parts.append, **read_bytes_params(path, common))
        return b"".join(part["data"] for part in parts)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
