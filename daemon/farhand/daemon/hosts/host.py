"""One host: its connection, opened on first use and again when it is lost."""

from collections.abc import Sequence

import structlog

from farhand.daemon.hosts.bootstrap import Boot
from farhand.daemon.hosts.lanes import LANE, Lanes
from farhand.daemon.hosts.link import Link
from farhand.daemon.hosts.login import CONNECT_SECONDS, Login, LoginContext, auth_required
from farhand.daemon.hosts.privileges import SUDO, Privileges
from farhand.daemon.hosts.workers import Services, Workers
from farhand.daemon.settings import LOCAL, HostOptions
from farhand.daemon.transports.transport import Incompatible, Transport, Unsuitable
from farhand.protocol.errors import FarhandError

_log = structlog.get_logger()
# The errors that are not a host's answer: the call was stopped, or no link could be had for it.
UNANSWERED = ("timeout", "cancelled", "unreachable", "auth_required", "host_key", "config")


class Host:
    """`transports` all lead to one account on one machine, and are tried in order.

    A host with a `parent` is reached through that host's login.
    """

    def __init__(
        self,
        name: str,
        transports: Sequence[Transport],
        options: HostOptions,
        services: Services,
        parent: "Host | None" = None,
    ) -> None:
        self.name = name
        self.parent = parent
        self.options = options
        self.endpoint = transports[0].endpoint
        self.phases: list[tuple[str, float]] = []  # of the latest login
        self._transports = transports
        self._services = services
        self._link: Link | None = None
        self._login: Login | None = None
        self._incompatible: dict[Transport, Unsuitable] = {}
        self.workers = Workers(name, services)
        self.lanes = Lanes(self.workers, options.python)
        self.privileges = Privileges(
            self.workers, self.account(sudo=True), options.python, self.link
        )

    @property
    def busy(self) -> bool:
        return bool(self.workers.links) or (self._login is not None and self._login.joinable)

    def account(self, *, sudo: bool) -> str:
        user = self._transports[0].user
        return f"{f'{user}@' if user else ''}{self.endpoint}{' (sudo)' if sudo else ''}"

    def current_link(self) -> Link | None:
        return self._link if self._link is not None and self._link.usable else None

    async def link(self, context: LoginContext, *, sudo: bool = False) -> Link:
        if sudo:
            return await self.privileges.link(context)
        link = await self._own_link(context)
        self._used_by(context)
        return link

    def _used_by(self, context: LoginContext) -> None:
        """An entered host has the agent that its parent's login forwards."""
        for transport in self._transports:
            transport.used_by(context.env)
        if self.parent is not None:
            self.parent._used_by(context)

    async def _own_link(self, context: LoginContext) -> Link:
        if link := self.current_link():
            return link
        if self.parent is not None:
            await self.parent.link(context)
            if link := self.current_link():  # another call may have entered meanwhile
                return link
        if self._login is None or not self._login.joinable:
            self._login = Login(
                self.name,
                context.env,
                context.connect_timeout or CONNECT_SECONDS + self._transports[0].connect_seconds,
                dead_after=self._services.config.dead_after,
                reconnecting=self._link is not None,
            )
            self._services.tasks.start_soon(self._login.run, self._connect, self._services.gate)
        return await self._login.join(context)

    async def _connect(self, login: Login) -> Link:
        refusals = dict(self._incompatible)
        for transport in self._transports:
            if transport not in refusals:
                try:
                    link = await self._start_worker(transport, login)
                    break
                except Unsuitable as refusal:
                    refusals[transport] = refusal
        else:
            advice = f'remove transport = "{transport.name}" from config.toml'
            raise FarhandError("unreachable", f"{refusals[transport]}; {advice}")
        # These are not tried again, since a server counts each failed login against the user.
        self._incompatible = {
            t: why for t, why in refusals.items() if isinstance(why, Incompatible)
        }
        link.transport, link.prompted = transport.name, login.prompted
        link.reason = "; ".join(map(str, refusals.values())) or transport.reason
        link.pipe.errors = b""  # a banner must not be given as the reason for a later loss
        self._link, self.phases = link, login.phases
        local = transport.name == LOCAL
        login_env = self.options.login_env is not False
        self.workers.adopt(link, link, local=local, login_env=login_env)
        _log.info("connected", host=self.name, transport=link.transport, reason=link.reason)
        self._services.on_link(self.account(sudo=False), link)
        return link

    async def _start_worker(self, transport: Transport, login: Login) -> Link:
        boot = Boot(None if transport.python else self.options.python, login.progressed)
        try:
            pipe = await transport.open(boot.argv(transport.python), login)
            link = await boot.finish(pipe, self._services.tasks)
        except FarhandError as error:
            if error.code == "auth_required" and login.skipped_key:
                raise auth_required(self.name, f"a key needs its passphrase ({error})") from error
            raise
        if transport.last_phase:
            login.passed(transport.last_phase)
        if not link.greeting["native"]:  # the link's own ping cannot reach a sh that is busy
            pipe.close_if_silent_for(login.dead_after)
        return link

    def retire(self) -> None:
        for link in list(self.workers.links):
            link.retire()

    def disconnect(self, why: str) -> int:
        """Close every link at once; how many logins that ended."""
        links = [link for link in self.workers.links if not link.closed]
        if self._login is not None:
            self._login.give_up(FarhandError("unreachable", why))
        for link in reversed(links):
            link.close(why)
        self._incompatible = {}
        return sum(link.transport not in (SUDO, LANE) for link in links)
