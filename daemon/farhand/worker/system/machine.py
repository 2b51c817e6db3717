"""What a worker learns about its host once, and keeps for all calls."""

from __future__ import annotations

import errno
import os
import stat
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from .environment import Login
from .primitives import System

INTENT_LOGS = "notes"  # their subdirectory of the private directory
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
        self.login = Login(self)
        self._shell: str | None = None
        self.private_directory: str | None = None  # None if the host has no room for one

    def open_private_directory(self) -> None:
        """Find or make the private directory: in the home if possible, else a temporary one."""
        system = self.system
        base = system.environ.get("XDG_STATE_HOME", "")
        owner = base if base.startswith("/") else system.home
        candidates = [f"{d}/farhand-worker-{system.uid}" for d in ("/var/tmp", "/tmp")]
        with suppress(OSError):
            # sudo can keep the user's HOME, where root must not leave directories of its own.
            found = system.stat_or_none(owner)
            if found is None or found.uid == system.uid:
                parent = base if owner == base else f"{system.home}/.local/state"
                candidates.insert(0, f"{parent}/farhand/worker-{system.hostname.replace('/', '_')}")
        for path in candidates:
            with suppress(OSError):
                self._prepare_private_directory(path)
                self.private_directory = path
                return

    def current_epoch(self) -> str | None:
        """A token that changes whenever intent logs may have been lost, as at a restart."""
        if self.private_directory is not None:
            with suppress(FileNotFoundError):
                token = self.system.readlink(f"{self.private_directory}/{INTENT_LOGS}/.epoch")
                return f"{token}:{self.system.boot_id}"
        return None

    def _prepare_private_directory(self, path: str) -> None:
        system = self.system
        system.make_directories(path, 0o700)
        found = system.stat(path, follow=False)
        if found.uid != system.uid or not stat.S_ISDIR(found.mode) or found.mode & 0o077:
            raise PermissionError(path)
        system.make_directories(f"{path}/{INTENT_LOGS}", 0o700)
        token = os.urandom(16).hex()
        # A link is made and removed to test that the directory can still be written.
        system.symlink(token, f"{path}/{token}")
        system.unlink(f"{path}/{token}")
        with suppress(FileExistsError):
            system.symlink(token, f"{path}/{INTENT_LOGS}/.epoch")

    def private_subdirectory(self, name: str) -> str:
        if self.private_directory is None:
            raise PermissionError(
                errno.EACCES, "No private directory can be made in the home, /var/tmp or /tmp"
            )
        self.system.make_directories(f"{self.private_directory}/{name}", 0o700)
        return f"{self.private_directory}/{name}"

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
