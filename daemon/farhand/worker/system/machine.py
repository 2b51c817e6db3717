"""What a worker learns about its host once, and keeps for all calls."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence

from .environment import Login
from .primitives import System
from .private import PrivateFiles

_USUAL_DIRECTORIES = ("/usr/local/bin", "/opt/homebrew/bin")
_HOME_DIRECTORIES = (".local/bin", ".cargo/bin", ".pi/agent/bin")
_RUN_OUTPUT_BYTES = 4 << 20


class Machine:
    def __init__(self, system: System) -> None:
        self.system = system
        # Under sudo, the daemon sets these two to those of the user who logged in.
        self.home = system.home
        self.login_directory = system.login_directory
        self.elevated = False
        self.environment: Mapping[str, str] = system.environ  # what commands start with
        self.private = PrivateFiles(system)
        self.login = Login(self)
        self._shell: str | None = None

    @property
    def private_directory(self) -> str | None:
        """The first place for private files that had room when the worker started."""
        return self.private.epoch_place

    def program(self, *names: str) -> str | None:
        """Where the first of these programs is: on PATH, or in a place where people put them."""
        return self.system.which(
            names,
            (
                *self.environment.get("PATH", "").split(":"),
                *self.system.environ.get("PATH", os.defpath).split(":"),
                *_USUAL_DIRECTORIES,
                *(f"{self.home}/{directory}" for directory in _HOME_DIRECTORIES),
            ),
        )

    def shell(self) -> str:
        if self._shell is None:
            self._shell = self.program("bash", "sh") or "/bin/sh"
        return self._shell

    def run(
        self,
        argv: Sequence[str],
        *,
        seconds: float,
        cwd: str = "/",
        env: Mapping[str, str] | None = None,
        umask: int | None = None,
        stdin: bytes = b"",
        check: Callable[[], None] = lambda: None,
    ) -> tuple[int, bytes, bytes]:
        """Run a short helper: its status, stdout and stderr. TimeoutError after `seconds`."""
        deadline = time.monotonic() + seconds
        process = self.system.spawn(argv, cwd=cwd, env=env or self.system.environ, umask=umask)
        stdout, stderr = bytearray(), bytearray()
        try:
            if stdin:
                process.feed(stdin)
            process.end_input()
            while (status := process.status()) is None:
                check()
                if time.monotonic() > deadline or len(stdout) + len(stderr) > _RUN_OUTPUT_BYTES:
                    raise TimeoutError(0, f"No answer within {seconds:g} s", argv[0])
                out, err = process.poll(0.1)
                stdout += out
                stderr += err
            return status, bytes(stdout), bytes(stderr)
        except BaseException:
            process.kill()
            raise
        finally:
            process.close()
