"""Passes an agent's calls to the daemon, which checks them and renders their results."""

import asyncio
import os
import time
from collections.abc import Iterable
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from farhand.client.asynchronous import AsyncClient
from farhand.client.connection import Fields
from farhand.client.mcp import catalog
from farhand.client.mcp.conversion import converted
from farhand.client.mcp.pipes import open_pipes
from farhand.protocol import VERSION
from farhand.protocol.errors import FarhandError

Context = ServerRequestContext[Any]
_PROGRESS_SECONDS = 1
_PROGRESS_CHARACTERS = 200


def run(
    *,
    host: str | None,
    cwd: str | None,
    hosts: list[str] | None,
    local: bool,
    sudo: bool,
    patience: float | None,
    name: str | None,
) -> None:
    """Serve until stdin closes. `patience` is how many seconds the agent waits for a call."""
    name = name or f"mcp-{os.urandom(6).hex()}"
    client = AsyncClient(
        host,
        cwd=cwd,
        name=name,
        kind="mcp",
        agent=True,
        confine={"hosts": hosts, "local": local, "sudo": sudo},
    )
    asyncio.run(_serve(client, _Tools(client, sudo=sudo, patience=patience)))


async def _serve(client: AsyncClient, tools: "_Tools") -> None:
    server = Server(
        "farhand",
        version=VERSION,
        instructions=catalog.INSTRUCTIONS,
        on_list_tools=tools.describe,
        on_call_tool=tools.call,
    )
    server.middleware.clear()  # the default traces each call, for a collector that is never set up
    pipes = await open_pipes()
    async with client, stdio_server(pipes, pipes) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


class _Tools:
    def __init__(self, client: AsyncClient, *, sudo: bool, patience: float | None) -> None:
        self._client = client
        self._patience = patience
        self._tools = catalog.tools(sudo=sudo)
        self._parameters = {tool.name: tool.input_schema["properties"] for tool in self._tools}

    async def describe(self, context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._tools)

    async def call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            method, arguments = self._request(params.name, params.arguments or {})
            result = await self._forward(context, method, arguments)
        except FarhandError as error:
            return _text(f"{error.message} [{error.code}]", failed=True)
        if "image" in result:
            content = await asyncio.to_thread(_image_content, result)
            return types.CallToolResult(content=content)
        return _text(result["display"], failed=_has_failed(method, result))

    def _request(self, tool: str, arguments: Fields) -> tuple[str, Fields]:
        """The daemon checks values. Names are checked here, so a model cannot pass `if_version`."""
        if tool not in self._parameters:
            raise _invalid(f"there is no tool {tool[:80]!r}", self._parameters)
        given = {name: value for name, value in arguments.items() if value is not None}
        if unknown := given.keys() - self._parameters[tool].keys():
            raise _invalid(f"{tool} takes no {min(unknown)[:80]!r}", self._parameters[tool])
        given = {name: converted(v, self._parameters[tool][name]) for name, v in given.items()}
        for name, value in given.items():
            if value not in (choices := self._parameters[tool][name].get("enum", [value])):
                raise _invalid(f"{tool} has no {name} {str(value)[:80]!r}", choices)
        given |= catalog.DEFINITIONS[tool].get("fixed", {})
        if tool != "hosts":
            given["patience"] = self._patience
        if tool == "read" and given.get("paths"):
            given["paths"] = [*filter(None, [given.pop("path", None)]), *given["paths"]]
            return "read_many", given
        given.pop("paths", None)
        if tool != "job":
            return tool, given
        if (action := str(given.pop("action", None))) not in catalog.JOB_METHODS:
            raise _invalid("job needs an action", catalog.JOB_METHODS)
        if action == "list" and "host" not in given:
            given["connected"] = True
        return catalog.JOB_METHODS[action], given

    async def _forward(self, context: Context, method: str, arguments: Fields) -> Fields:
        wants_progress = context.meta is not None and "progress_token" in context.meta
        if method == "bash":
            arguments["progress"] = wants_progress
        if not wants_progress:
            return await self._client.call(method, render=True, **arguments)
        latest: Fields = {}
        reporter = asyncio.create_task(_report_progress(context, latest))
        try:
            return await self._client.call(method, on_data=latest.update, render=True, **arguments)
        finally:
            reporter.cancel()


async def _report_progress(context: Context, latest: Fields) -> None:
    """Report even while a command is silent, since agents give up on a call without progress."""
    started = time.monotonic()
    while True:
        await asyncio.sleep(_PROGRESS_SECONDS)
        last_line = latest.get("tail", "").rstrip()[-_PROGRESS_CHARACTERS:].splitlines()[-1:]
        message = _json_safe(last_line[0]) if last_line else None
        await context.session.report_progress(round(time.monotonic() - started, 1), None, message)


def _image_content(result: Fields) -> list[types.ContentBlock]:
    from farhand.client.mcp.images import image_content  # most runs never need Pillow

    return image_content(result["image"]["data"], result["display"])


def _has_failed(method: str, result: Fields) -> bool:
    if method == "read_many":
        return all("error" in file for file in result["files"])
    return bool(result["exit_code"] if method == "bash" else result.get("failed"))


def _invalid(problem: str, choices: Iterable[str]) -> FarhandError:
    return FarhandError("invalid_request", f"{problem}; use {', '.join(choices) or 'none'}")


def _json_safe(text: str) -> str:
    """JSON cannot carry the stray bytes of a file name."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _text(text: str, *, failed: bool = False) -> types.CallToolResult:
    content = types.TextContent(type="text", text=_json_safe(text))
    return types.CallToolResult(content=[content], is_error=failed)
