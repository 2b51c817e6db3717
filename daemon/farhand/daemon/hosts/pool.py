"""All hosts by name, kept in step with the ssh config."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from weakref import WeakKeyDictionary

import trio

from farhand.daemon.host_urls import bare_name
from farhand.daemon.hosts.bootstrap import Boot
from farhand.daemon.hosts.host import DirectHost, Host
from farhand.daemon.hosts.login import CONNECT_SECONDS, LoginContext
from farhand.daemon.hosts.nested_host import NestedHost, engine_choice
from farhand.daemon.hosts.workers import Services
from farhand.daemon.nested_names import KINDS, STEP_START, SUDO, Step, last_step
from farhand.daemon.reloading import Signature
from farhand.daemon.settings import LOCAL, Config, HostOptions
from farhand.daemon.transports.local import LocalTransport
from farhand.daemon.transports.ssh.base import remote_command
from farhand.daemon.transports.ssh.bastions import Bastions
from farhand.daemon.transports.ssh.by_asyncssh import AsyncsshTransport
from farhand.daemon.transports.ssh.by_openssh import OpenSshTransport
from farhand.daemon.transports.ssh.config import ConfigFiles, Resolved, resolve
from farhand.daemon.transports.ssh.prompts import Prompts
from farhand.daemon.transports.transport import Transport
from farhand.protocol.errors import FarhandError

# `Match exec` can give another answer with no change to a file, so each new login resolves afresh.
_FRESH_SECONDS = 2
_MAX_IDLE_HOSTS = 1024


@dataclass
class _Entry:
    host: Host
    signature: Signature
    config: Config
    resolved_at: float


class Pool:
    def __init__(self, services: Services, prompts: Prompts) -> None:
        self.services = services
        self._prompts = prompts
        self.bastions = Bastions(prompts, services.tasks)
        self._entries: dict[tuple[str, str | None], _Entry] = {}
        # A call that holds a host can connect it again after its entry has gone.
        self._hosts: WeakKeyDictionary[Host, Resolved | None] = WeakKeyDictionary()
        # By name, ssh config and choice of engine.
        self._nested: dict[tuple[str, str | None, str], Host] = {}
        self._files: dict[str | None, ConfigFiles] = {}
        self._resolving: dict[tuple[str, str | None], trio.Event] = {}

    def hosts(self) -> list[Host]:
        """With those that still serve calls made under an older config."""
        return list(self._hosts)

    def disconnect(self, name: str, why: str) -> int:
        """Returns how many logins to `name` that ended."""
        closed = sum(host.disconnect(why) for host in self.hosts() if host.name == name)
        return closed + self.bastions.disconnect(name)

    def ssh_settings(self, host: Host) -> Resolved | None:
        """None for a host that is not reached by SSH."""
        return self._hosts[host]

    def config_files(self, path: str | None) -> ConfigFiles:
        if path not in self._files:
            if len(self._files) > _MAX_IDLE_HOSTS:
                self._files.clear()
            self._files[path] = ConfigFiles(path)
        return self._files[path]

    def way_in(self, name: str, ssh_config: str | None) -> tuple[str, Step | None] | None:
        """The parent of a nested host, and the step from it unless `enter` is the way."""
        if (options := self.services.config.options(name)).enter:
            return options.via or LOCAL, None
        parent, step = last_step(name)
        return None if step is None or self.is_ssh_alias(name, ssh_config) else (parent, step)

    def is_ssh_alias(self, name: str, ssh_config: str | None) -> bool:
        """Whether a `Host` line spells out this name, or at least its `+KIND.`."""
        files, name = self.config_files(ssh_config), bare_name(name)
        return name in files.names() or any(
            STEP_START.search(pattern) and fnmatchcase(name, pattern)
            for pattern in files.patterns()
        )

    def is_named_with_plus(self, name: str, ssh_config: str | None) -> bool:
        """Whether a `Host` line that has a `+` in it matches this name."""
        files, bare = self.config_files(ssh_config), bare_name(name)
        return any("+" in p and fnmatchcase(bare, p) for p in (*files.names(), *files.patterns()))

    async def host(self, name: str, context: LoginContext) -> Host:
        """The host as the ssh config now has it. It may not be connected."""
        key = (name, None if name == LOCAL else context.ssh_config)
        if way_in := self.way_in(name, context.ssh_config):
            return self._entered(name, await self.host(way_in[0], context), way_in[1], context)
        while key in self._resolving:
            await self._resolving[key].wait()
        signature = () if name == LOCAL else self.config_files(key[1]).signature()
        entry = self._entries.get(key)
        if (
            entry is not None
            and entry.signature == signature
            and entry.config is self.services.config
            and (entry.host.busy or trio.current_time() - entry.resolved_at < _FRESH_SECONDS)
        ):
            return entry.host
        self._resolving[key] = trio.Event()
        try:
            python = self.services.config.options(name).python
            resolved = None if name == LOCAL else await resolve_in_time(name, context, python)
            if resolved is not None and "+" in bare_name(name):
                await self._refuse_mistyped_step(name, resolved, context)
        finally:
            self._resolving.pop(key).set()
        return self._update(key, resolved, signature)

    async def _refuse_mistyped_step(
        self, name: str, resolved: Resolved, context: LoginContext
    ) -> None:
        """`Host web*` also matches `web1+dokcer.app`, and could lead to web1 itself."""
        if self.is_named_with_plus(name, context.ssh_config):
            return
        bare = bare_name(name)
        unresolvable = "+" in resolved.get("hostname") and not resolved.proxy
        parent = name.replace(bare, bare.partition("+")[0])
        if unresolvable or _account(await resolve_in_time(parent, context)) == _account(resolved):
            raise FarhandError(
                "invalid_request",
                f"a nested host is PARENT+KIND.NAME, where KIND is one of {', '.join(KINDS)}; "
                "any other way in needs `via` and `enter` in config.toml",
            )

    def _entered(self, name: str, parent: Host, step: Step | None, context: LoginContext) -> Host:
        if step is not None and not step.is_valid:
            raise FarhandError(
                "invalid_request",
                f"{step.target!r} cannot follow `+{step.kind}.`: a name has letters, digits, "
                "`_`, `.` and `-`, and starts with neither of the last two",
            )
        config, is_user = self.services.config, step is not None and step.kind == SUDO
        options = config.options(name, step and (parent.options if is_user else config.in_image()))
        choice = "" if is_user else engine_choice(parent, context.env)
        # The parent's endpoint is there for the choices of engine that were made further out.
        key = name, context.ssh_config, f"{choice} {parent.endpoint}"
        host = self._nested.get(key)
        if host is None or host.parent is not parent or not options.same_login(host.options):
            if host is not None:
                host.retire()
            if len(self._nested) > _MAX_IDLE_HOSTS:
                self._nested = {key: kept for key, kept in self._nested.items() if kept.busy}
            host = self._nested[key] = NestedHost(
                name, parent, step, choice, options, self.services
            )
            self._hosts[host] = None
        host.options = options
        return host

    def _update(
        self, key: tuple[str, str | None], resolved: Resolved | None, signature: Signature
    ) -> Host:
        config, entry = self.services.config, self._entries.get(key)
        host, options = entry.host if entry else None, config.options(key[0])
        if host is not None and (
            self._hosts[host] != resolved or not options.same_login(host.options)
        ):
            host.retire()
            host = None
        if len(self._entries) > _MAX_IDLE_HOSTS:
            self._entries = {k: kept for k, kept in self._entries.items() if kept.host.busy}
        host = host or DirectHost(
            key[0], self._transports(resolved, options), options, self.services
        )
        host.options = options
        self._hosts[host] = resolved
        self._entries[key] = _Entry(host, signature, config, trio.current_time())
        return host

    def _transports(self, resolved: Resolved | None, options: HostOptions) -> list[Transport]:
        tasks = self.services.tasks
        if resolved is None:
            return [LocalTransport(tasks)]
        common = resolved, tasks, self._prompts.socket_directory
        both = AsyncsshTransport(*common), OpenSshTransport(*common, self._prompts, self.bastions)
        return [each for each in both if options.transport in (None, "auto", each.name)]


def _account(resolved: Resolved) -> tuple[str, str]:
    return resolved.get("user"), resolved.endpoint


async def resolve_in_time(
    name: str, context: LoginContext, python: str | None = None, *, for_shell: bool = False
) -> Resolved:
    command = None if for_shell else remote_command(Boot(python).argv())
    seconds = context.connect_timeout or CONNECT_SECONDS
    with trio.move_on_after(seconds):
        return await resolve(name, context.ssh_config, context.env, command)
    raise FarhandError("unreachable", f"`ssh -G {name}` gave no answer within {seconds:g} s")
