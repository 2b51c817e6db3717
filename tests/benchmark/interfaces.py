"""Each way into farhand, as a function that gives `perform(tool, params)` for one host."""

from farhand.client import Client
from tests.support.mcp import McpLines


def by_socket(bench, host):
    wire = bench.connect()
    return lambda tool, params: wire.call(tool, host=host.name, **params)


def by_library(bench, host):
    bench.start_daemon()
    client = bench.own(Client(host.name, socket_path=str(bench.socket), env=bench.environment()))
    return lambda tool, params: getattr(client, tool)(**params)


def by_cli(bench, host):
    def perform(tool, params):
        words = [params[name] for name in ("command", "pattern", "path") if name in params]
        for edit in params.get("edits", ()):
            words += ["--old", edit["old_text"], "--new", edit["new_text"]]
        return bench.cli(tool, "-H", host.name, *words, input=params.get("content"))

    return perform


def by_mcp(bench, host):
    server = bench.own(McpLines(bench))
    return lambda tool, params: server.call(tool, host=host.name, **params)
