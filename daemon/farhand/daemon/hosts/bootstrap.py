"""Starting a worker at the far end of a pipe, with nothing installed there.

A one-line sh script tries each Python in turn. The first that is new enough reads the core of the
worker from stdin and runs it. With none, the script becomes a plain sh, and the worker runs here,
driving that sh. Each stage prints a line with a random token, so whatever start-up files print
before it is passed over.
"""

import functools
import os
import re
import socket
import sys
import zlib
from collections.abc import Callable

import trio

from farhand.daemon.hosts.link import Link, LinkLost
from farhand.daemon.hosts.worker_code import SentCode, first_program
from farhand.daemon.pipes import Duplex, Pipe, ProcessPipe
from farhand.protocol import installation
from farhand.protocol.errors import FarhandError

NO_PYTHON = "none"
_PYTHONS = "python3 " + " ".join(f"python3.{minor}" for minor in range(16, 7, -1)) + " python"
# On a Mac, sshd's PATH leaves out Homebrew, MacPorts and python.org. And without Apple's developer
# tools, /usr/bin/python3 is a stub that opens a dialog on the screen to offer them.
_MAC_PYTHONS = "/opt/homebrew/bin/python3 /usr/local/bin/python3 /opt/local/bin/python3"
_ON_A_MAC = (
    f'unset more stub; if [ -x /usr/bin/xcode-select ]; then more="{_MAC_PYTHONS}"; '
    '[ -d "$(/usr/bin/xcode-select -p 2>/dev/null)" ] || stub=/usr/bin/python3; fi; '
)
_FLAGS = ("-I", "-S", "-X", "utf8", "-c")
# No quote, backslash, dollar or `!`: this passes through the login shell, whichever that is.
_FIRST_STAGE = (
    "import sys,zlib;sys.hexversion<0x3080000 and sys.exit(1);"
    "print(sys.argv[1],flush=True);"
    "b=bytes;z=sys.stdin.buffer.readline()[1:].replace(b([1,2]),b([0]));"
    "z=z.replace(b([1,12]),b([10])).replace(b([1,3]),b([1]));"
    "z=zlib.decompress(z).decode().split(chr(0));exec(z[0]);load(z[1:])"
)
_MAX_NOISE_BYTES = 1 << 20
_MAX_SHELL_BACKLOG_BYTES = 128 << 20


@functools.cache
def payload() -> bytes:
    """One line, which is a comment to sh, so it can be sent before its reader is known."""
    line = zlib.compress(first_program().encode(), 9)
    for byte in (1, 10, 0):  # the escape itself, and the two that a comment cannot hold
        line = line.replace(bytes([byte]), bytes([1, byte + 2]))
    # The spaces complete what a shell might take for the start of a wide character.
    return b"#" + line + b"    \n"


class Boot:
    """One attempt to start a worker: have a transport run `argv`, then `finish` on its pipe."""

    def __init__(
        self, python: str | None = None, progressed: Callable[[], None] = lambda: None
    ) -> None:
        self._progressed = progressed
        self._python = python
        self._token = f"farhand-{os.urandom(8).hex()}"

    def argv(self, known_python: str | None = None) -> list[str]:
        if known_python is not None:
            return [known_python, *_FLAGS, _FIRST_STAGE, self._token, ""]
        # 0 is a worker's own end, and 137 its death; anything else is a Python that will not do.
        attempts = (
            f"{_ON_A_MAC}for p in {self._python or _PYTHONS + ' $more'}; do "
            'found=$(command -v "$p") || continue; [ "$found" = "$stub" ] && continue; '
            f'"$p" {" ".join(_FLAGS)} "{_FIRST_STAGE}" {self._token} "$LC_CTYPE"; '
            "case $? in 0|137) exit;; esac; done; "
        )
        shell = f"echo {self._token}-sh; exec sh"
        if self._python == NO_PYTHON:
            return ["sh", "-c", shell]
        complaint = f'echo "{self._python}, set in config.toml, is not Python 3.8 or newer" >&2'
        return ["sh", "-c", attempts + (complaint if self._python else shell)]

    async def finish(self, pipe: Pipe, tasks: trio.Nursery, *, eager: bool = True) -> Link:
        """Takes over the pipe. `eager` saves a round trip, where nothing else will read stdin."""
        try:
            stage, rest = await self._await_stage(pipe, eager and self._python != NO_PYTHON)
            if stage == b"-sh":
                pipe = self._drive_shell(pipe, rest, tasks)
                _, rest = await self._await_stage(pipe, False)
            link = Link(pipe, tasks, None if stage == b"-sh" else SentCode())
            link.receive(rest)
            pipe.listen(link.receive)
            await link.hello.finished()
            link.greeting = link.hello.result()
            link.round_trip = 1.0  # until a call has measured it
            return link
        except BaseException as error:
            pipe.close()
            if isinstance(error, LinkLost):
                raise pipe.failure() from error
            raise

    async def _await_stage(self, pipe: Pipe, eager: bool) -> tuple[bytes, bytes]:
        """Wait for a worker or a bare sh: which it is, and what came after its line."""
        marker = re.compile(rb"%s(-ready|-sh|)\n" % self._token.encode())
        seen, stage, done = bytearray(), None, trio.Event()

        def receive(data: bytes) -> None:
            nonlocal eager, stage
            seen.extend(data)
            while stage is None and (match := marker.search(seen)):
                stage = bytes(match[1]) or None
                del seen[: match.end()]
                self._progressed()
                if stage is None and not eager:
                    pipe.send(payload())
                eager = False
            if len(seen) > _MAX_NOISE_BYTES:
                pipe.note_errors(b"\nits start-up files print without end")
                pipe.close()
            elif stage is not None:
                done.set()

        if eager:
            pipe.send(payload())
        pipe.on_end.append(done.set)
        pipe.listen(receive)
        if not pipe.ended:
            await done.wait()
        if stage is None or pipe.ended:
            pipe.errors = bytes(seen[-500:]) + b"\n" + pipe.errors
            raise pipe.failure()
        return stage, bytes(seen)

    def _drive_shell(self, shell: Pipe, early: bytes, tasks: trio.Nursery) -> Pipe:
        if installation.was_replaced():  # this worker is loaded from disk, and would not match
            raise FarhandError(
                "version_mismatch",
                "farhand was reinstalled while its daemon ran, so a host without Python must wait "
                "for the new daemon. Any command starts that once `farhand status` lists no calls",
            )
        ours, theirs = socket.socketpair()
        bridge = Duplex(ours, tasks)
        shell.on_end.append(bridge.close)
        with theirs:
            argv = [sys.executable, "-P", "-X", "utf8", "-m", "farhand.daemon.sh_host.main"]
            try:
                pipe = ProcessPipe(
                    [*argv, self._token, str(theirs.fileno())], tasks, pass_fds=[theirs.fileno()]
                )
            except OSError as error:
                raise FarhandError("io_error", f"cannot start a worker: {error}") from error

        pipe.silent_failure, pipe.traffic = shell.silent_failure, shell.traffic

        def forward(data: bytes) -> None:
            bridge.send(data)
            if bridge.backlog > _MAX_SHELL_BACKLOG_BYTES:
                shell.close()

        async def answer() -> None:
            while data := await bridge.receive():
                shell.send(data)
            shell.close()

        def shell_ended() -> None:
            pipe.note_errors(shell.errors)
            pipe.close()

        shell.on_end.append(shell_ended)
        pipe.on_end.append(shell.close)
        forward(early)
        shell.listen(forward)
        tasks.start_soon(answer)
        return pipe
