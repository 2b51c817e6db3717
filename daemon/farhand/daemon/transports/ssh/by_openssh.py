"""The system's own ssh as a pipe."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import trio

from farhand.daemon.pipes import Pipe, ProcessPipe
from farhand.daemon.transports.ssh.base import SshTransport, remote_command
from farhand.daemon.transports.ssh.config import Resolved, missing_program, resolve, ssh_argv
from farhand.daemon.transports.ssh.prompts import Prompts
from farhand.daemon.transports.transport import HostMoved, LoginAttempt
from farhand.protocol.errors import FarhandError

# What a config can set that would spoil a pipe. An existing master is used, but none is started.
_OVERRIDES = {
    "permitlocalcommand": "no",
    "clearallforwardings": "yes",
    "controlmaster": "no",
    "sessiontype": "default",
    "stdinnull": "no",
    "forkafterauthentication": "no",
    "loglevel": "INFO",  # less hides the reason for a failure, and more buries it
}
_HOST_KEY = re.compile(r"Host key verification failed|IDENTIFICATION HAS CHANGED")
_AUTHENTICATION = re.compile(r"Permission denied \(|Too many authentication failures")


class _SshPipe(ProcessPipe):
    def failure(self) -> FarhandError:
        error = super().failure()
        if _HOST_KEY.search(error.message):
            error.code = "host_key"
        elif _AUTHENTICATION.search(error.message):
            error.code = "auth_required"
        return error


class OpenSshTransport(SshTransport):
    name, reason, last_phase = "ssh", "config.toml says so", "login and worker"

    def __init__(
        self, resolved: Resolved, tasks: trio.Nursery, socket_directory: str, prompts: Prompts
    ) -> None:
        super().__init__(resolved, tasks, socket_directory)
        self._prompts = prompts

    async def _log_in(self, argv: Sequence[str], login: LoginAttempt, agent: str | None) -> Pipe:
        if login.reconnecting:
            await self._require_unmoved(login.env, remote_command(argv))

        async def answer(question: str, style: str) -> str | None:
            preamble, pipe.errors = pipe.error_text(), b""
            return await login.answer(question, style, preamble)

        command = [*self._ssh_argv(login.dead_after, agent), remote_command(argv)]
        with ExitStack() as stack:
            env = stack.enter_context(self._prompts.relayed(login.env, answer))
            try:
                pipe = _SshPipe(command, self._tasks, env=env, kill=True)
            except OSError as error:
                raise missing_program("ssh", error) from error
            pipe.on_end.append(stack.pop_all().close)
        return pipe

    def _ssh_argv(self, dead_after: float, agent: str | None) -> list[str]:
        resolved = self._resolved
        # Only options that this ssh printed: an older one would refuse the others.
        options = {key: value for key, value in _OVERRIDES.items() if key in resolved.options}
        if resolved.remote_command is not None:
            options["remotecommand"] = "none"
        if agent is not None:
            # `ForwardAgent yes` forwards the agent that ssh logs in with, and only if it answers.
            setting = "identityagent" if resolved.get("forwardagent") == "yes" else "forwardagent"
            options[setting] = '"{}"'.format(agent.replace("%", "%%"))
        # The link's own ping cannot reach a host that has only sh while that sh is busy.
        options["serveraliveinterval"] = str(math.ceil(dead_after / 4))
        options["serveralivecountmax"] = "3"
        flags = [f"-o{key}={value}" for key, value in options.items()]
        return [*ssh_argv(resolved.config_path), "-T", *flags, "--", resolved.name]

    async def _require_unmoved(self, env: Mapping[str, str], command: str) -> None:
        """ssh reads its config anew, but a call that reconnects keeps its policy and fences."""
        now = await resolve(self._resolved.name, self._resolved.config_path, env, command)
        before = self.endpoint, self.user, self._resolved.remote_command
        if (now.endpoint, now.get("user"), now.remote_command) != before:
            raise HostMoved("config", "the ssh config now leads elsewhere; make the call again")
