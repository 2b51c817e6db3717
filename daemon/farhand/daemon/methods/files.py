"""The read and write methods, which keep track of versions and carry content of any size."""

import time
from contextlib import AsyncExitStack

from farhand.daemon.hosts.link import checked
from farhand.daemon.requests.exchange import Exchange, Fields
from farhand.daemon.requests.mutation import Change, mutate
from farhand.daemon.requests.route import open_route
from farhand.daemon.requests.upload import open_upload
from farhand.protocol import requests, results
from farhand.protocol.errors import FarhandError
from farhand.protocol.methods import Effect
from farhand.worker.contract import operations

# More than this goes in pieces, which costs round trips but lets small calls pass between them.
_INLINE_BYTES = 2 << 20


async def read(exchange: Exchange, request: requests.Read) -> results.ReadResult:
    route = await open_route(exchange, request)
    asked = operations.Read(request.path, request.offset, request.limit, request.stream)
    seen, started, versions = exchange.caller.seen_versions, time.time(), set()

    def require_one_version(version: str) -> None:
        versions.add(version)
        if len(versions) > 1:
            raise FarhandError("stale", f"{request.path} changed while the link was down")

    async def forward(fields: Fields) -> None:
        part = checked(fields, operations.ReadPart)
        require_one_version(part["version"])
        asked.skip += len(part["data"])
        await exchange.emit({"data": part["data"]})

    try:
        result = await route.call(operations.READ, asked, forward if request.stream else None)
    except FarhandError as error:
        if error.code == "not_found" and route.files:
            seen.forget(route.host.endpoint, route.files[0])
        raise
    require_one_version(result["version"])
    if len(route.files) != 1:
        raise FarhandError("io_error", "the host did not say which file it read")
    seen.read(route.host.endpoint, route.files[0], result["version"][:200], started)
    return result


async def write(exchange: Exchange, request: requests.Write) -> results.WriteResult:
    route, content = await open_route(exchange, request), request.content or b""
    asked = operations.Write(request.path, in_place=request.in_place)
    change = Change(
        operations.WRITE,
        asked,
        [request.path],
        Effect.CONTENT,
        request.if_version,
        checks_seen=True,
    )
    if not request.input and len(content) <= _INLINE_BYTES:
        asked.content = content
        return await mutate(route, change)

    async def send_content() -> None:
        upload = await stack.enter_async_context(open_upload(route, request.path))
        await upload.send(content)
        while exchange.inbox is not None and (data := await exchange.inbox.get()):
            await upload.send(data)
        asked.upload = await upload.complete()

    async with AsyncExitStack() as stack:
        change.resendable = False  # the upload is lost with the worker that held it
        if request.input:
            await send_content()  # before the locks: its sender may take any time, or need them
        else:
            change.prepare = send_content
        return await mutate(route, change)
