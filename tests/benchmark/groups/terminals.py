"""A terminal on a host, beside `ssh -t`."""

from tests.benchmark.bench import LINKS
from tests.benchmark.rows import Row
from tests.benchmark.timing import Contestant, race
from tests.support.programs import program
from tests.support.terminal import Terminal

_COMMAND = "stty raw -echo; echo ready; exec cat"


def _echoing(terminal):
    def press_a_key():
        terminal.send("x")
        return terminal.expect("x")[0]

    terminal.expect("ready")
    return Contestant(press_a_key, lambda echoed: echoed == "x")


def echo(bench):
    """A key's echo on a terminal, by CLI"""
    for link in LINKS:
        host = bench.host(link).name
        bench.cli("job", "start", "-H", host, "--tty", "--name", "echo", _COMMAND)
        # Newer versions of ssh would otherwise hold keys back, to hide their timing.
        at_once = "-oIgnoreUnknown=ObscureKeystrokeTiming", "-oObscureKeystrokeTiming=no"
        ssh = [program("ssh"), *bench.ssh_options(), *at_once, "-t", host, _COMMAND]
        terminals = {
            "ssh -t": bench.own(Terminal(ssh, env=bench.environment())),
            "bash -t": bench.terminal("bash", "-t", "-H", host, _COMMAND),
            "job attach": bench.terminal("job", "attach", f"{host}:echo"),
        }
        times = race({name: _echoing(each) for name, each in terminals.items()}, bench.rounds(30))
        theirs = times.pop("ssh -t")
        for name, time in times.items():
            yield Row(f"{name}, {link}", time, "ssh -t", theirs, within=1.1, peer=True)
