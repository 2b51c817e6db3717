"""MCP clients for tests and benchmarks: the SDK's own with blocking calls, and bare JSON lines."""

import itertools
import json
import subprocess
from contextlib import ExitStack
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.support.sandbox import FARHAND


class ToolFailed(Exception):
    pass


def text_of(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


class McpAgent:
    """The SDK's client on `farhand mcp FLAGS`, or on any other `command`. Threads may share one."""

    def __init__(self, sandbox, *flags, command=(FARHAND, "mcp"), env=None, cwd=None, **options):
        server = StdioServerParameters(
            command=str(command[0]),
            args=[str(word) for word in (*command[1:], *flags)],
            env=sandbox.environment(env),
            cwd=cwd or sandbox.home,
        )
        with ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal())
            connecting = self._portal.wrap_async_context_manager(Client(server, **options))
            self._client = stack.enter_context(connecting)
            self.close = stack.pop_all().close

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def tools(self):
        return self._portal.call(self._client.list_tools).tools

    def start(self, tool, /, on_progress=None, **arguments):
        """A future of the result. Cancelling it cancels the call."""

        async def progressed(progress, total, message):
            on_progress(progress, message)

        call = partial(self._client.call_tool, progress_callback=on_progress and progressed)
        return self._portal.start_task_soon(call, tool, arguments)

    def result(self, tool, /, **arguments):
        return self.start(tool, **arguments).result(60)

    def call(self, tool, /, **arguments):
        """The text that a model gets. Raises ToolFailed with it for an error."""
        result = self.result(tool, **arguments)
        if result.is_error:
            raise ToolFailed(text_of(result))
        return text_of(result)


class McpLines:
    """A client that adds next to no time of its own, and can send what the SDK would not."""

    def __init__(self, sandbox, *flags, command=(FARHAND, "mcp"), env=None, cwd=None):
        self._ids = itertools.count(1)
        self.process = subprocess.Popen(
            [*command, *flags],
            env=sandbox.environment(env),
            cwd=cwd or sandbox.home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        info = {"name": "lines", "version": "1"}
        self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info)
        self.send(method="notifications/initialized")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.process.kill()
        with self.process:
            pass

    def send_bytes(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, **message):
        self.send_bytes(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def request(self, method, **params):
        request_id = next(self._ids)
        self.send(id=request_id, method=method, params=params)
        while (reply := self.receive()).get("id") != request_id:
            pass
        return reply["result"]

    def call(self, tool, /, **arguments):
        """As `McpAgent.call`."""
        result = self.request("tools/call", name=tool, arguments=arguments)
        text = "\n".join(block["text"] for block in result["content"] if block["type"] == "text")
        if result.get("isError"):
            raise ToolFailed(text)
        return text
