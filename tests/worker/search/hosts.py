"""The search tools on hosts that differ in which programs they have."""

import json
import socket
import subprocess
from contextlib import contextmanager

from farhand.daemon.sh_host.system import ShellSystem
from farhand.worker.system.machine import Machine
from farhand.worker.system.native import NativeSystem
from farhand.worker.tools.find import find
from farhand.worker.tools.grep import grep
from farhand.worker.tools.ls import ls
from tests.support.busybox import link_applets
from tests.support.worker import make_call, search_request


class _Machine(Machine):
    """Has the given rg, or none, whatever is installed."""

    def __init__(self, system, home, programs):
        super().__init__(system)
        self.home = str(home)
        self.environment = {"PATH": system.environ["PATH"]}
        self._programs = programs

    def program(self, *names):
        if names[0] == "rg":
            return self._programs.get(names[0])
        return super().program(*names)


class Host:
    def __init__(self, home, system=None, **programs):
        self.home = home
        self.programs = programs
        self.machine = _Machine(system or NativeSystem(), home, programs)

    def run(self, tool, cwd, *, rules=(), emitted=None, timeout=None, **params):
        call = make_call(cwd, machine=self.machine, rules=rules, emitted=emitted, timeout=timeout)
        return json.loads(json.dumps(tool(call, search_request(**params))))

    def find(self, cwd, pattern, **params):
        return self.run(find, cwd, pattern=pattern, **params)

    def grep(self, cwd, pattern, **params):
        return self.run(grep, cwd, pattern=pattern, **params)

    def ls(self, cwd, **params):
        return self.run(ls, cwd, **params)

    def paths(self, cwd, pattern, **params):
        return self.find(cwd, pattern, **params)["paths"]

    def lines(self, cwd, pattern, **params):
        matches = self.grep(cwd, pattern, **params)["matches"]
        return [(match["path"], match["line"], match["text"]) for match in matches]

    def files(self, cwd, pattern, **params):
        return list(dict.fromkeys(path for path, _, _ in self.lines(cwd, pattern, **params)))


@contextmanager
def busybox_system(directory):
    applets = link_applets(directory / "bin")
    ours, theirs = socket.socketpair()
    env = {"PATH": str(applets), "HOME": str(directory), "TMPDIR": str(directory)}
    with theirs:
        shell = subprocess.Popen([applets / "sh"], stdin=theirs, stdout=theirs, env=env, cwd="/")
    with shell, ours:
        system = ShellSystem(ours)
        try:
            yield system
        finally:
            system.close()


def plant(root, files):
    """Make files from a map of paths to text or bytes. A final slash makes a directory."""
    for name, content in files.items():
        path = root / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def make_large(root):
    """Pad a tree so that its search takes several batches of files."""
    return plant(root, {f"0pad/{number}": "" for number in range(501)})


def without_engine(result):
    return {name: value for name, value in result.items() if name != "engine"}
