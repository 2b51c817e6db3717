"""Each way into farhand, as a function that gives `perform(tool, params)` for one host."""

from pathlib import Path

from farhand.client import Client
from tests.benchmark.calls import TOOLS
from tests.benchmark.timing import SelfTimed
from tests.support import pi
from tests.support.mcp import McpLines
from tests.support.nvim import Nvim, url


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


def by_pi(bench, host):
    agent = bench.own(pi.Pi(bench))
    agent.install()
    conversation = bench.own(
        agent.converse("-e", Path(__file__).with_name("pi_timer.js"), "--tools", ",".join(TOOLS))
    )

    def perform(tool, params):
        if tool == "edit":
            edits = [{"oldText": e["old_text"], "newText": e["new_text"]} for e in params["edits"]]
            params = params | {"edits": edits}
        [result] = conversation.run([pi.call(tool, host=host.name, **params)]).results
        assert not result.failed, result.text
        return SelfTimed(result.whole["details"]["seconds"], result.text)

    return perform


def by_nvim(bench, host):
    editor = bench.own(Nvim(bench))
    timer = Path(__file__).with_name("nvim_timer.lua").read_text()

    def perform(tool, params):
        name = url(host.name, params["path"] + "/" * (tool == "ls"))
        return SelfTimed(*editor.lua(timer, tool, name, params))

    return perform
