"""Every tool through every interface, on every kind of host."""

from tests.benchmark import interfaces
from tests.benchmark.bench import FAR, LINKS
from tests.benchmark.calls import TOOLS, small_call
from tests.benchmark.rows import Row
from tests.benchmark.timing import race

_INTERFACES = {
    "socket": (interfaces.by_socket, TOOLS),
    "library": (interfaces.by_library, TOOLS),
    "CLI": (interfaces.by_cli, TOOLS),
    "MCP": (interfaces.by_mcp, TOOLS),
    "pi": (interfaces.by_pi, TOOLS),
    "Neovim": (interfaces.by_nvim, ("read", "write", "grep", "ls")),
}


def matrix(bench):
    """Small calls through every interface"""
    for link in LINKS:
        for kind in "asyncssh", "ssh", "sh-only":
            contestants = {}
            # Here a call takes up to a second, in which no interface's own cost would show.
            chosen = ["socket"] if (link, kind) == (FAR, "sh-only") else _INTERFACES
            for interface in chosen:
                connect, tools = _INTERFACES[interface]
                perform = connect(bench, bench.host(link, kind))
                contestants |= {(interface, t): small_call(bench, t, perform) for t in tools}
            for (interface, tool), time in race(contestants, bench.rounds(3)).items():
                yield Row(f"{interface}, {kind}, {link}", time, column=tool)
