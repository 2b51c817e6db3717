"""Methods that change files: write, edit, mkdir, remove and rename."""

from contextlib import AsyncExitStack

import msgspec

from farhand.daemon.hosts.link import Fields
from farhand.daemon.methods.files import own_params
from farhand.daemon.policy.policy import Access
from farhand.daemon.requests.exchange import Exchange
from farhand.daemon.requests.mutation import Change, mutate
from farhand.daemon.requests.route import open_route
from farhand.daemon.requests.upload import open_upload
from farhand.protocol import requests

# More than this goes in pieces, which costs round trips but lets small calls pass between them.
_INLINE_BYTES = 2 << 20


async def write(exchange: Exchange, request: requests.Write) -> Fields:
    route = await open_route(exchange, request, Access.WRITE)
    params: Fields = {"path": request.path, "in_place": request.in_place}
    change = Change("write", params, [request.path], if_version=request.if_version, checked=True)
    if not request.input and len(request.content or b"") <= _INLINE_BYTES:
        params["content"] = request.content
        return await mutate(route, change)

    async def send_content() -> None:
        upload = await stack.enter_async_context(open_upload(route, request.path))
        await upload.send(request.content or b"")
        while exchange.inbox is not None and (data := await exchange.inbox.get()):
            await upload.send(data)
        params["upload"] = await upload.complete()

    async with AsyncExitStack() as stack:
        change.resendable = False  # the upload goes with the worker that held it
        if request.input:
            await send_content()  # before the locks: its sender may take any time, or need them
        else:
            change.prepare = send_content
        return await mutate(route, change)


async def edit(exchange: Exchange, request: requests.Edit) -> Fields:
    route = await open_route(exchange, request, Access.WRITE)
    edits = [msgspec.structs.asdict(edit) for edit in request.edits]
    params = {"path": request.path, "edits": edits, "in_place": request.in_place}
    change = Change("edit", params, [request.path], if_version=request.if_version, checked=True)
    return await mutate(route, change)


async def mkdir(exchange: Exchange, request: requests.OnPath) -> Fields:
    """It takes no lock, and may be repeated: a second time changes nothing."""
    route = await open_route(exchange, request, Access.WRITE)
    return await route.call("mkdir", own_params(request))


async def remove(exchange: Exchange, request: requests.Remove) -> Fields:
    route = await open_route(exchange, request, Access.WRITE)
    return await mutate(route, Change("remove", own_params(request), [request.path], follows=False))


async def rename(exchange: Exchange, request: requests.Rename) -> Fields:
    route = await open_route(exchange, request, Access.WRITE)
    paths = [request.path, request.to]
    return await mutate(route, Change("rename", own_params(request), paths, follows=False))
