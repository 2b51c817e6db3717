"""The system's own ssh as a pipe, and more channels beside it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import trio

from farhand.daemon.pipes import Pipe
from farhand.daemon.transports.ssh import masters
from farhand.daemon.transports.ssh.agents import AgentRelay, has_unexpanded_path, identity_agent
from farhand.daemon.transports.ssh.base import SshTransport, remote_command
from farhand.daemon.transports.ssh.bastions import (
    Bastion,
    Bastions,
    Jump,
    find_jump,
    through_master,
)
from farhand.daemon.transports.ssh.config import Resolved, resolve, ssh_argv
from farhand.daemon.transports.ssh.extra_logins import ExtraLogins
from farhand.daemon.transports.ssh.process import SshPipe, as_flags, pipe_options, quoted_path
from farhand.daemon.transports.ssh.prompts import Prompts, needed_a_person
from farhand.daemon.transports.transport import HostMoved, LoginAttempt

_PROXY_SETTINGS = ("proxyjump", "proxycommand", "proxyusefdpass", "controlpath")
_Options = dict[str, str]


async def _notice_login(master: str, login: LoginAttempt, scope: trio.CancelScope) -> None:
    """ssh makes its control socket as soon as the host has let it in."""
    with scope:
        while not await trio.Path(master).exists():
            await trio.sleep(0.25)
        login.logged_in()


class OpenSshTransport(SshTransport):
    name, reason, last_phase = "ssh", "config.toml says so", "login and worker"

    def __init__(
        self,
        resolved: Resolved,
        tasks: trio.Nursery,
        socket_directory: str,
        prompts: Prompts,
        bastions: Bastions,
    ) -> None:
        super().__init__(resolved, tasks, socket_directory)
        self._prompts = prompts
        self._bastions = bastions

    async def _log_in(self, argv: Sequence[str], login: LoginAttempt, agent: str | None) -> Pipe:
        if login.reconnecting:
            await self._require_unmoved(login.env, remote_command(argv))

        async def answer(question: str, style: str) -> str | None:
            text = await login.answer(question, style, pipe.take_errors())
            if extra is not None and needed_a_person(question, style, text):
                extra.barred = True
            return text

        options = self._options(login.dead_after, agent)
        master = masters.users_master(self._resolved)
        jump = None if master else await self._shareable_jump(login.env, remote_command(argv))
        bastion, extra = None, None
        with ExitStack() as stack:
            if jump is None:
                own, siblings = self._more_channels(master, options, login, stack)
                options |= own
            else:
                bastion, way = await self._join_jump(jump, login, stack)
                options |= way
                if way and not jump.resolved.proxy:  # or the hop before it would cap them all
                    extra = self._extra_logins(options, login.env, stack)
                siblings = extra.open if extra else None
            env = stack.enter_context(self._prompts.relayed(login.env, answer))
            pipe = self._run(argv, options, env)
            pipe.open_sibling = siblings
            if bastion is not None:
                pipe.on_end.append(partial(bastion.note_end, pipe))
            pipe.on_end.append(stack.pop_all().close)
        return pipe

    def _run(self, argv: Sequence[str], options: _Options, env: Mapping[str, str]) -> SshPipe:
        resolved = self._resolved
        ssh = [*ssh_argv(resolved.config_path), "-T", *as_flags(options), "--", resolved.name]
        return SshPipe([*ssh, remote_command(argv)], self._tasks, env)

    def _options(self, dead_after: float, agent: str | None) -> _Options:
        resolved = self._resolved
        options = pipe_options(resolved, dead_after)
        if "sessiontype" in resolved.options:
            options["sessiontype"] = "default"
        if resolved.remote_command is not None:
            options["remotecommand"] = "none"
        if agent is not None:
            # `ForwardAgent yes` forwards the agent that ssh logs in with, and only if it answers.
            setting = "identityagent" if resolved.get("forwardagent") == "yes" else "forwardagent"
            options[setting] = quoted_path(agent)
        return options

    def _more_channels(
        self, master: str | None, options: _Options, login: LoginAttempt, stack: ExitStack
    ) -> tuple[_Options, Callable[[Sequence[str]], Awaitable[Pipe]] | None]:
        """The options that the first ssh needs, and a way to open channels on its login."""
        own: _Options = {}
        if self._resolved.get("proxyjump") or " -W" in self._resolved.proxy:
            return own, None  # they would all share the window of one channel of a jump host
        if master is None:
            if (master := masters.new_control_path(self._socket_directory)) is None:
                return own, None
            stack.callback(masters.remove_socket, master)
            own = masters.as_master(master)
            watching = trio.CancelScope()
            stack.callback(watching.cancel)
            self._tasks.start_soon(_notice_login, master, login, watching)
        elif masters.confirms_each_use(self._resolved):
            return own, None
        options = options | masters.only_through(master)

        async def open_channel(argv: Sequence[str]) -> Pipe:
            return self._run(argv, options, login.env)

        return own, open_channel

    async def _shareable_jump(self, env: Mapping[str, str], command: str) -> Jump | None:
        """None also if the host's settings would change with a ProxyCommand, as %j and %C do."""
        resolved = self._resolved
        if (jump := await find_jump(resolved, env)) is None:
            return None
        proxied = await resolve(
            resolved.name, resolved.config_path, env, command, ["-oProxyCommand=false"]
        )
        for key in (resolved.options.keys() | proxied.options.keys()) - set(_PROXY_SETTINGS):
            values = resolved.options.get(key, ())
            if values != proxied.options.get(key) or any("%j" in v or "%C" in v for v in values):
                return None
        return jump

    async def _join_jump(
        self, jump: Jump, login: LoginAttempt, stack: ExitStack
    ) -> tuple[Bastion | None, _Options]:
        """The shared login, unless the user has their own, and the options that lead through it."""
        if master := masters.users_master(jump.resolved):
            return None, {} if masters.confirms_each_use(jump.resolved) else through_master(master)
        if (bastion := await self._bastions.hold(jump, self._resolved.name, login)) is None:
            return None, {}
        stack.callback(bastion.release)
        return bastion, through_master(bastion.path)

    def _extra_logins(
        self, options: _Options, env: Mapping[str, str], stack: ExitStack
    ) -> ExtraLogins | None:
        """Changes `options`, where that is needed to see whether the agent asks a person."""
        resolved, relay = self._resolved, None
        if has_unexpanded_path(resolved):
            return None
        if "identityagent" in options:
            relay = self._relay
        elif agent := identity_agent(resolved, env):
            try:
                relay = AgentRelay(self._socket_directory, self._tasks)
            except OSError:
                return None
            stack.callback(relay.close)
            relay.offer(agent)
            options["identityagent"] = quoted_path(relay.path)

        async def run(argv: Sequence[str]) -> SshPipe:
            await self._require_unmoved(env, remote_command(argv))
            return self._run(argv, options | {"batchmode": "yes"}, env)

        return ExtraLogins(run, relay)

    async def _require_unmoved(self, env: Mapping[str, str], command: str) -> None:
        """ssh reads its config anew, but a call that reconnects keeps its policy and fences."""
        now = await resolve(self._resolved.name, self._resolved.config_path, env, command)
        before = self.endpoint, self.user, self._resolved.remote_command
        if (now.endpoint, now.get("user"), now.remote_command) != before:
            raise HostMoved("config", "the ssh config now leads elsewhere; make the call again")
