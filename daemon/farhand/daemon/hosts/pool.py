"""All hosts by name, kept in step with the ssh config."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import trio

from farhand.daemon.hosts.bootstrap import Boot
from farhand.daemon.hosts.entering import EnteringTransport
from farhand.daemon.hosts.host import Host
from farhand.daemon.hosts.login import CONNECT_SECONDS, LoginContext
from farhand.daemon.hosts.workers import Services
from farhand.daemon.reloading import Signature
from farhand.daemon.settings import LOCAL, Config, HostOptions, NamedHost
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

    async def host(self, name: str, context: LoginContext) -> Host:
        """The host as the ssh config now has it. It may not be connected."""
        key = (name, None if name == LOCAL else context.ssh_config)
        if (options := self.services.config.options(name)).enter:
            return self._entered(key, await self.host(options.via or LOCAL, context), options)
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
        finally:
            self._resolving.pop(key).set()
        return self._update(key, resolved, signature)

    def _entered(self, key: tuple[str, str | None], parent: Host, options: NamedHost) -> Host:
        host = entry.host if (entry := self._entries.get(key)) else None
        if host is None or host.parent is not parent or not options.same_login(host.options):
            if host is not None:
                host.retire()
            transport = EnteringTransport(parent, options.enter, self.services.tasks)
            host = Host(key[0], [transport], options, self.services, parent)
            self._hosts[host] = None
            self._entries[key] = _Entry(host, (), self.services.config, trio.current_time())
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
        host = host or Host(key[0], self._transports(resolved, options), options, self.services)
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


async def resolve_in_time(
    name: str, context: LoginContext, python: str | None = None, *, for_shell: bool = False
) -> Resolved:
    command = None if for_shell else remote_command(Boot(python).argv())
    seconds = context.connect_timeout or CONNECT_SECONDS
    with trio.move_on_after(seconds):
        return await resolve(name, context.ssh_config, context.env, command)
    raise FarhandError("unreachable", f"`ssh -G {name}` gave no answer within {seconds:g} s")
