"""One test's view of a host: a fresh directory on it and fresh connections to the daemon."""

from contextlib import ExitStack
from functools import cached_property

# Each kind of host, and the arguments of `add_host` that make it. `local` needs no making.
KINDS = {
    "local": None,
    "asyncssh": {},
    "ssh": {"transport": "ssh"},
    "busybox": {"busybox": True},
}


class Remote:
    """`dir` has the same path here and on the host. `host` is None for `local`."""

    def __init__(self, sandbox, kind, host):
        self.sandbox, self.kind, self.host = sandbox, kind, host
        self.name = host.name if host else "local"
        self.home = host.home if host else sandbox.home
        self.dir = sandbox.new_directory()
        self._wires = ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._wires.close()

    @cached_property
    def wire(self):
        return self.connect()

    def connect(self, **hello):
        """A new connection whose tool calls go to this host and directory."""
        wire = self._wires.enter_context(self.sandbox.connect(**hello))
        wire.defaults = {"host": self.name, "cwd": str(self.dir)}
        return wire

    def run(self, *args, env=None, cwd=None, **arguments):
        """Run `farhand` with this host and directory as its defaults."""
        env = {"FARHAND_HOST": self.name, "FARHAND_CWD": self.dir} | (env or {})
        return self.sandbox.run(*args, env=env, cwd=cwd, **arguments)
