"""A throwaway Dropbear on loopback. It reads keys only from a real home, so needs a namespace."""

import re
import subprocess

from tests.support.ports import reserve_port
from tests.support.processes import kill_marked
from tests.support.programs import program
from tests.support.sshd import make_key
from tests.support.waiting import wait_until

_MARKER = "TEST_DROPBEAR"


class Dropbear:
    """Lets `account` in. Can be given to `Sandbox.add_host` as its `sshd`."""

    def __init__(self, directory, namespace, account):
        self._directory = directory
        self._namespace = namespace
        self.client_key = directory / "client_key"
        (account.home / ".ssh").mkdir()
        (account.home / ".ssh/authorized_keys").write_text(make_key(self.client_key) + "\n")
        command = [program("dropbearkey"), "-t", "ed25519", "-f", directory / "host_key"]
        shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        self._host_public_key = re.search(r"ssh-ed25519 \S+", shown)[0]

    def __enter__(self):
        self._reservation = reserve_port()
        self.port = self._reservation.getsockname()[1]
        pid_file = self._directory / "pid"
        options = ["-r", self._directory / "host_key", "-P", pid_file]
        self._process = subprocess.Popen(
            self._namespace.command(
                program("dropbear"), "-F", "-E", "-p", f"127.0.0.1:{self.port}", *options
            ),
            env={_MARKER: str(self._directory)},
            stdin=subprocess.DEVNULL,
        )
        try:
            wait_until(pid_file.exists)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with self._reservation, self._process:
            kill_marked(_MARKER, self._directory, [self._process.pid])

    def known_hosts_line(self, name, port):
        return f"[{name}]:{port} {self._host_public_key}\n"
