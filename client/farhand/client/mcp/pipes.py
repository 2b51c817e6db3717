"""Stdin and stdout on the event loop. The SDK uses threads, which slows a call by a quarter."""

import asyncio
import json
import os
import stat
import sys
from collections.abc import AsyncIterator
from typing import Any

from mcp import types

from farhand.protocol.codec import MAX_MESSAGE_BYTES

_TOO_LONG = {
    "code": types.INVALID_REQUEST,
    "message": f"a message is over the limit of {MAX_MESSAGE_BYTES:,} bytes",
}


class _Pipes:
    """As much of anyio's AsyncFile as `stdio_server` uses."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.WriteTransport) -> None:
        self._reader = reader
        self._writer = writer

    async def __aiter__(self) -> AsyncIterator[str]:
        while not self._reader.at_eof():
            try:
                if line := await self._reader.readline():
                    yield line.decode(errors="replace")
            except ValueError:
                await self.write(json.dumps({"jsonrpc": "2.0", "id": None, "error": _TOO_LONG}))
                await self.write("\n")

    async def write(self, text: str) -> None:
        self._writer.write(text.encode())

    async def flush(self) -> None:
        """The loop sends the rest as the agent reads. A reply is capped, so the backlog is too."""


class _Writing(asyncio.Protocol):
    """asyncio takes a readable stdout for a hang-up, but some agents only half-close its socket."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        loop = asyncio.get_running_loop()
        loop.call_soon(loop.remove_reader, transport.get_extra_info("pipe"))


async def open_pipes() -> Any:
    """None for files and terminals, which a loop cannot watch or should not make non-blocking."""
    modes = [os.fstat(fd).st_mode for fd in (0, 1)]
    if not all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes):
        return None
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(MAX_MESSAGE_BYTES)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    # The transport closes its file when the agent hangs up, so it gets one of its own.
    stdout = os.fdopen(os.dup(1), "wb", 0)
    writer, _ = await loop.connect_write_pipe(_Writing, stdout)
    return _Pipes(reader, writer)
