"""Encoding a request, and making a call that has no stream, input or prompt."""

import _socket
from collections.abc import Mapping

from farhand.protocol import codec
from farhand.protocol.errors import FarhandError

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

Fields = dict[str, "Any"]
_RECEIVE_BYTES = 1 << 16


def encode_request(request_id: int, method: str, params: Mapping[str, object]) -> bytes:
    try:
        data = codec.encode(codec.REQUEST, request_id, method, [params])
    except (TypeError, ValueError, OverflowError) as error:
        raise FarhandError("invalid_request", f"{method}: {error}") from error
    if len(data) > codec.MAX_MESSAGE_BYTES:
        raise FarhandError(
            "too_large",
            f"a request of {len(data):,} bytes is over the limit of {codec.MAX_MESSAGE_BYTES:,}",
        )
    return data


def plain_call(daemon: _socket.socket, method: str, params: Mapping[str, object]) -> Fields:
    """No other call may be open on the socket. Raises ConnectionError if the daemon hangs up."""
    daemon.sendall(encode_request(0, method, params))
    decoder = codec.Decoder()
    while data := daemon.recv(_RECEIVE_BYTES):
        for _, _, error, result in decoder.feed(data):
            if error is not None:
                raise FarhandError.from_wire(error)
            return dict(result)
    raise ConnectionResetError
