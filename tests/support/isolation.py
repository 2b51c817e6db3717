"""Namespaces in which other people's programs can reach nothing but the test. Root only.

Agents and editors call outside services by default. So the test process itself moves into the
namespaces, and all that it starts afterwards is there too: sshd, the daemon, a scripted model and
the program. There is no way back.
"""

import atexit
import ctypes
import fcntl
import functools
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import SkipTest

from tests.support.programs import CHECKOUT, TOOLS, MissingProgram, program
from tests.support.sandbox import Host, Sandbox

APPLICATIONS = TOOLS / "applications"
APPLICATIONS_BIN = APPLICATIONS / "bin"

# Some agents distrust settings beneath a directory that others can write, such as /tmp.
_SANDBOXES = Path("/home/farhand-sandboxes")
_CLONE_NEWNS, _CLONE_NEWNET = 0x20000, 0x40000000
_SIOCGIFFLAGS, _SIOCSIFFLAGS, _IFF_UP = 0x8913, 0x8914, 1
_INTERFACE_REQUEST = struct.Struct("16sH22x")
# Where the machine keeps sockets, logins and the agents' own settings.
_HIDDEN = {
    **dict.fromkeys(["/tmp", "/var/tmp"], "mode=1777"),
    **dict.fromkeys(["/run", "/home", "/root"], "mode=755"),
    **{f"/etc/{name}": "mode=755" for name in ("claude-code", "codex", "gemini-cli", "opencode")},
}


@functools.cache
def leave_network():
    """Give this process a network with nothing but loopback. Call it before any server starts."""
    _unshare(_CLONE_NEWNET)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, _INTERFACE_REQUEST.pack(b"lo", _IFF_UP))


@functools.cache
def leave_machine():
    """As `leave_network`, and with an empty /run, /tmp, /home and /root of its own."""
    leave_network()
    _unshare(_CLONE_NEWNS)
    _mount("--make-rprivate", "/")
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, CHECKOUT, TOOLS)}
    # A descriptor still leads to a directory once another has been mounted above it.
    kept = {path: os.open(path, os.O_PATH) for path in sorted(needed)}
    kept[_SANDBOXES] = os.open(_directory_on_disk(), os.O_PATH)
    for point, options in _HIDDEN.items():
        if os.path.isdir(point):
            _mount("-t", "tmpfs", "-o", options, "tmpfs", point)
    for path, descriptor in kept.items():
        if not path.exists():
            path.mkdir(parents=True)
            _mount("--no-canonicalize", "--rbind", f"/proc/{os.getpid()}/fd/{descriptor}", path)
        os.close(descriptor)


def require_loopback_only():
    """Refuse to go on where a program could reach another machine."""
    if _interfaces_up() == ["lo"]:
        return
    if os.getuid() != 0:
        raise SkipTest("needs root, for a network namespace")
    raise RuntimeError("this program runs only after leave_network(), which needs CAP_SYS_ADMIN")


def application(name):
    """The path of a large program, which is given out only where it is safe to run."""
    require_loopback_only()
    if not (path := APPLICATIONS_BIN / name).exists():
        raise MissingProgram(f"the tests need {name}: run `sh scripts/test-applications`")
    return str(path)


def isolated_sandbox():
    """A sandbox that has the large programs on its PATH."""
    leave_machine()
    sandbox = Sandbox(parent=_SANDBOXES)
    sandbox.env["PATH"] = f"{APPLICATIONS_BIN}:{sandbox.env['PATH']}"
    return sandbox


@dataclass
class Project:
    """A directory that only a host's sessions see, so that a local tool cannot pass by accident.

    The host calls it `path`, and the test reaches it at `files`.
    """

    host: Host
    path: str

    @property
    def files(self):
        return self.host.namespace.path(self.path)

    @property
    def target(self):
        return f"{self.host.name}:{self.path}"


def add_project(sandbox, name="web1", path="/srv/app", **host_arguments):
    """Add a host whose `hostname` is `name`, with an empty project at `path`, beneath /srv."""
    namespace = sandbox.add_namespace(binds={"/srv": sandbox.new_directory("srv")})
    namespace.become(name)
    project = Project(sandbox.add_host(name, namespace=namespace, **host_arguments), path)
    project.files.mkdir(parents=True)
    return project


def _directory_on_disk():
    """The history keeps no file that is only in memory, so sandboxes cannot be on a tmpfs."""
    directory = Path(tempfile.mkdtemp(prefix="fh-", dir="/var/tmp"))
    directory.chmod(0o755)
    atexit.register(shutil.rmtree, directory.name, dir_fd=os.open(directory.parent, os.O_RDONLY))
    return directory


def _interfaces_up():
    with socket.socket() as handle:
        return [name for _, name in socket.if_nameindex() if _flags(handle, name) & _IFF_UP]


def _flags(handle, interface):
    request = _INTERFACE_REQUEST.pack(interface.encode(), 0)
    return _INTERFACE_REQUEST.unpack(fcntl.ioctl(handle, _SIOCGIFFLAGS, request))[1]


def _unshare(kind):
    # os.unshare needs Python 3.12.
    if ctypes.CDLL(None, use_errno=True).unshare(kind):
        raise OSError(ctypes.get_errno(), "cannot make a namespace: this needs CAP_SYS_ADMIN")


def _mount(*arguments):
    subprocess.run([program("mount"), "-n", *arguments], check=True)
