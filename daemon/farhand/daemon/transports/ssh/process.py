"""One run of the system's ssh: its command line, and the pipe to it."""

import math
import re
from collections.abc import Callable, Mapping, Sequence

import trio

from farhand.daemon.pipes import ProcessPipe
from farhand.daemon.transports.ssh.config import Resolved, missing_program
from farhand.protocol.errors import FarhandError

# What a config can set that would spoil a pipe.
_OVERRIDES = {
    "permitlocalcommand": "no",
    "clearallforwardings": "yes",
    "controlmaster": "no",
    "stdinnull": "no",
    "forkafterauthentication": "no",
    "loglevel": "INFO",  # less hides the reason for a failure, and more buries it
}
_HOST_KEY = re.compile(r"Host key verification failed|IDENTIFICATION HAS CHANGED")
_AUTHENTICATION = re.compile(r"Permission denied \(|Too many authentication failures")


def pipe_options(resolved: Resolved, dead_after: float) -> dict[str, str]:
    # Only options that this ssh printed: an older one would refuse the others.
    options = {key: value for key, value in _OVERRIDES.items() if key in resolved.options}
    # The link's own ping cannot reach a host that has only sh while that sh is busy.
    options["serveraliveinterval"] = str(math.ceil(dead_after / 4))
    options["serveralivecountmax"] = "4"
    return options


def as_flags(options: Mapping[str, str]) -> list[str]:
    return [f"-o{key}={value}" for key, value in options.items()]


def quoted_path(path: str) -> str:
    """As the value of an option in which ssh expands tokens."""
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", path).replace("%", "%%"))


class SshPipe(ProcessPipe):
    def __init__(self, argv: Sequence[str], tasks: trio.Nursery, env: Mapping[str, str]) -> None:
        try:
            # A master outlives its own session while it has others, and keeps its stdin open.
            super().__init__(argv, tasks, env=env, kill=True, separate_input=True)
        except OSError as error:
            raise missing_program(argv[0], error) from error
        self.logged_in = False  # the host has sent some output
        self.settled = trio.Event()  # it has logged in, or ended
        self.on_end.append(self.settled.set)
        self._notice_output()

    def listen(self, receiver: Callable[[bytes], None]) -> None:
        super().listen(receiver)
        if not self.logged_in:
            self._notice_output()

    def _notice_output(self) -> None:
        receiver = self.receiver

        def receive_first(data: bytes) -> None:
            self.logged_in, self.receiver = True, receiver
            self.settled.set()
            receiver(data)

        self.receiver = receive_first

    def take_errors(self) -> str:
        text, self.errors = self.error_text(), b""
        return text

    def failure(self) -> FarhandError:
        error = super().failure()
        if _HOST_KEY.search(error.message):
            error.code = "host_key"
        elif _AUTHENTICATION.search(error.message):
            error.code = "auth_required"
        return error
