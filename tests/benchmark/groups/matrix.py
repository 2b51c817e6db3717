"""Every tool through every interface, on every kind of host."""

from tests.benchmark import interfaces
from tests.benchmark.bench import FAR, NEAR
from tests.benchmark.calls import TOOLS, small_call
from tests.benchmark.rows import Row
from tests.benchmark.timing import race

_INTERFACES = {
    "socket": (interfaces.by_socket, TOOLS),
    "library": (interfaces.by_library, TOOLS),
    "CLI": (interfaces.by_cli, TOOLS),
    "MCP": (interfaces.by_mcp, TOOLS),
}


def matrix(bench):
    """Small calls through every interface"""
    for link, rounds in {NEAR: 5, FAR: 3}.items():
        for kind in "asyncssh", "ssh", "sh-only":
            contestants = {}
            for interface, (connect, tools) in _INTERFACES.items():
                perform = connect(bench, bench.host(link, kind))
                contestants |= {(interface, t): small_call(bench, t, perform) for t in tools}
            for (interface, tool), time in race(contestants, bench.rounds(rounds)).items():
                yield Row(f"{interface}, {kind}, {link}", time, column=tool)
