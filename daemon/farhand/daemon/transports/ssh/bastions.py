"""One login to a jump host, shared by all the hosts behind it.

For `ProxyJump`, ssh runs a second ssh with `-W`, which logs in to the jump host. Here that second
ssh is run once, as a ControlMaster with no session, and each host gets a ProxyCommand that opens a
channel on it. ssh still makes every decision about both logins.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import trio

from farhand.daemon.pipes import Wakeup
from farhand.daemon.transports.ssh import masters
from farhand.daemon.transports.ssh.config import Resolved, dump, ssh_argv
from farhand.daemon.transports.ssh.process import SshPipe, as_flags, pipe_options
from farhand.daemon.transports.ssh.prompts import Prompts, needed_a_person
from farhand.daemon.transports.transport import LoginAttempt
from farhand.protocol.errors import FarhandError

# As `ssh -G` prints it. Anything else may hold a token or shell syntax, and is left to ssh.
_PROXY_JUMP = re.compile(
    r"(?:(?P<earlier>[\w.@:,/\[\]-]+),)?(?:(?P<user>[\w.@-]+)@)?"
    r"(?:\[(?P<address>[\w.:]+)\]|(?P<name>\w[\w.-]*))(?::(?P<port>\d+))?"
)
# With no session, ssh does not read its input. This ends it when that closes, as it does however
# the daemon dies. `kill 0` reaches only the process group that the pipe made for it.
_WHILE_INPUT_IS_OPEN = ("/bin/sh", "-c", '{ "$@"; kill 0; } & read -r line; kill 0', "sh")
_POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Jump:
    """The last jump host on the way to a host."""

    flags: Sequence[str]
    resolved: Resolved


async def find_jump(target: Resolved, env: Mapping[str, str]) -> Jump | None:
    """None if there is none, or if ssh must deal with it alone."""
    if (hop := _PROXY_JUMP.fullmatch(target.get("proxyjump"))) is None or not target.proxy:
        return None
    given = {"-l": hop["user"], "-p": hop["port"], "-J": hop["earlier"]}
    flags = ["-N", *(word for flag, value in given.items() if value for word in (flag, value))]
    try:
        return Jump(
            flags, await dump(hop["address"] or hop["name"], target.config_path, env, flags)
        )
    except FarhandError:
        return None  # ssh will give the reason


def through_master(path: str) -> dict[str, str]:
    """The options that replace a host's ProxyJump with a channel on the master at `path`."""
    words = [*ssh_argv(os.devnull), *as_flags(masters.only_through(path))]
    command = shlex.join(words).replace("%", "%%")
    return {
        "proxycommand": f"{command} -W '[%h]:%p' jump-host",
        "proxyusefdpass": "no",
        "controlpath": "none",  # its %C would differ now, and might name another host's master
    }


class Bastion:
    """It closes with the last host that uses it, unless a person answered a prompt for it."""

    def __init__(self, jump: Jump, path: str) -> None:
        self.jump = jump
        self.path = path
        self.pipe: SshPipe | None = None
        self.ready = False
        self.closed = False
        self.prompted = False
        self.served: set[str] = set()  # the names of all hosts that have used it
        self._users = 0
        self._retired = False
        self._question: str | None = None
        self._declined = False  # a question went unanswered, which another client might answer
        self._refused = False  # the login failed in a way that it would for any host
        self._news = Wakeup()

    @property
    def usable(self) -> bool:
        if self.ready and not os.path.exists(self.path):
            return False  # its ssh is ending, or somebody has removed the socket
        return not (self.closed or self._retired)

    @property
    def in_use(self) -> bool:
        return self._users > 0

    def summary(self) -> dict[str, object]:
        """Its row in `status`."""
        resolved = self.jump.resolved
        return {
            "host": resolved.name,
            "endpoint": f"{resolved.get('user')}@{resolved.endpoint}",
            "transport": "jump",
            "reason": "one login for the hosts behind it",
            "prompted": self.prompted,
            "worker": "none",
            "latency_ms": None,
            "calls": 0,
        }

    async def log_in(self, login: LoginAttempt, prompts: Prompts, tasks: trio.Nursery) -> None:
        """Questions go to those who wait for `login`."""
        resolved = self.jump.resolved
        options = pipe_options(resolved, login.dead_after) | masters.as_master(self.path)
        argv = [*ssh_argv(resolved.config_path), "-T", *self.jump.flags, *as_flags(options)]

        async def answer(question: str, style: str) -> str | None:
            self._set_question(None if style == "none" else question)
            try:
                text = await login.answer(question, style, pipe.take_errors())
            finally:
                self._set_question(None)
            if needed_a_person(question, style, text):
                self.prompted = True
            elif text is None:
                self._declined = True
            return text

        try:
            with prompts.relayed(login.env, answer) as env:
                command = [*_WHILE_INPUT_IS_OPEN, *argv, "--", resolved.name]
                pipe = self.pipe = SshPipe(command, tasks, env)
                pipe.on_end.append(self.close)
                while not os.path.exists(self.path):  # ssh listens once it has logged in
                    if pipe.ended:
                        self._refused = not self._declined
                        raise pipe.failure()
                    await trio.sleep(_POLL_SECONDS)
            pipe.errors, self.ready = b"", True
        finally:
            if not self.ready:
                self.close()
            self._news.ring()

    def _set_question(self, question: str | None) -> None:
        self._question = question
        self._news.ring()

    async def await_login(self, login: LoginAttempt) -> None:
        """Wait while another host logs in to it. If that host gives up, this one may try."""
        while not (self.ready or self.closed):
            if self._question is None:
                await self._news.wait()
            else:
                with login.held_by(self._question):
                    await self._news.wait()
        if self.pipe is not None and self._refused:
            raise self.pipe.failure()

    def note_end(self, host: SshPipe) -> None:
        """Told when the ssh of a host behind it has ended."""
        if host.logged_in or self.pipe is None:
            return
        if b"forwarding request failed" in host.errors:
            # Only the master is told why a channel could not be opened.
            reason = self.pipe.error_text().rpartition("\n")[2]
            host.errors = reason.encode() + b"\n" + host.errors
        elif not (host.errors or self.prompted):
            self.retire()  # nothing came back, so this login may have died unnoticed

    def hold(self, name: str) -> None:
        self._users += 1
        self.served.add(name)

    def release(self) -> None:
        self._users -= 1
        self._close_if_unwanted()

    def retire(self) -> None:
        """Take no new hosts, and close after the last of those that use it."""
        self._retired = True
        self._close_if_unwanted()

    def _close_if_unwanted(self) -> None:
        if not self.in_use and (self._retired or not self.prompted):
            self.close()

    def close(self) -> None:
        self.closed = True
        if self.pipe is not None:
            self.pipe.close()
        masters.remove_socket(self.path)


class Bastions:
    def __init__(self, prompts: Prompts, tasks: trio.Nursery) -> None:
        self._prompts = prompts
        self._tasks = tasks
        self._all: list[Bastion] = []

    def connected(self) -> list[Bastion]:
        return [bastion for bastion in self._all if bastion.ready and not bastion.closed]

    async def hold(self, jump: Jump, name: str, login: LoginAttempt) -> Bastion | None:
        """The login to `jump`, which the caller must release. None if it cannot be shared."""
        while True:
            self._all = [bastion for bastion in self._all if not bastion.closed]
            bastion = next((b for b in self._all if b.usable and b.jump == jump), None)
            if bastion is None:
                if (path := masters.new_control_path(self._prompts.socket_directory)) is None:
                    return None
                self._all.append(bastion := Bastion(jump, path))
            bastion.hold(name)
            try:
                if bastion.pipe is None:
                    await bastion.log_in(login, self._prompts, self._tasks)
                else:
                    await bastion.await_login(login)
            except BaseException:
                bastion.release()
                raise
            if bastion.ready:
                return bastion

    def disconnect(self, name: str) -> int:
        """End the login to the jump host `name`, or one kept only for the host `name`.

        Hosts that are still behind it keep it until they close. Returns how many ended now.
        """
        closed = 0
        for bastion in self.connected():
            if bastion.jump.resolved.name == name:
                bastion.retire()
                closed += bastion.closed
            elif name in bastion.served and not bastion.in_use:
                bastion.close()
        return closed
