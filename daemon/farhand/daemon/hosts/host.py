"""One host: its connection, opened on first use and again when it is lost."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import structlog

from farhand.daemon.hosts.bootstrap import Boot
from farhand.daemon.hosts.entering import Way
from farhand.daemon.hosts.lanes import LANE, Lanes
from farhand.daemon.hosts.link import Link
from farhand.daemon.hosts.login import CONNECT_SECONDS, Login, LoginContext, auth_required
from farhand.daemon.hosts.privileges import Privileges
from farhand.daemon.hosts.workers import Services, Workers
from farhand.daemon.nested_names import SUDO, Step
from farhand.daemon.settings import LOCAL, HostOptions
from farhand.daemon.transports.transport import Incompatible, Transport, Unsuitable
from farhand.protocol.errors import FarhandError

_log = structlog.get_logger()
# The errors that are not a host's answer: the call was stopped, or no link could be had for it.
UNANSWERED = ("timeout", "cancelled", "unreachable", "auth_required", "host_key", "config")


class Host(ABC):
    """One account on one machine, however it is reached."""

    parent: "Host | None" = None  # the host that it is entered from
    step: Step | None = None  # from the parent, if its name says which

    def __init__(self, name: str, endpoint: str, options: HostOptions, services: Services) -> None:
        self.name = name
        self.options = options
        self.endpoint = endpoint
        self.phases: list[tuple[str, float]] = []  # of the latest login
        self._services = services
        self.workers = Workers(name, services)
        self.lanes = Lanes(self.workers, options.python)
        way = Way(self.workers, self.account(sudo=True), options.python, self.link)
        self._privileges = Privileges(way)

    @property
    def busy(self) -> bool:
        return bool(self.workers.links or self.attempts())

    def lineage(self) -> list["Host"]:
        """This host, and then each that it is entered through."""
        return [self, *(self.parent.lineage() if self.parent else ())]

    @property
    def is_under_sudo(self) -> bool:
        return any(host.step and host.step.kind == SUDO for host in self.lineage())

    def account(self, *, sudo: bool) -> str:
        return f"{self._own_account()}{' (sudo)' if sudo else ''}"

    async def link(self, context: LoginContext, *, sudo: bool = False) -> Link:
        if sudo:
            return await self._privileges.link(context)
        link = await self._own_link(context)
        for host in self.lineage():  # an entered host has the agent that the login forwards
            host._used_by(context)
        return link

    def drop_privileges(self, client: str) -> None:
        for link in list(self.workers.links):
            if link.owner == client:
                link.revoke()

    def retire(self) -> None:
        for link in list(self.workers.links):
            link.retire()

    def disconnect(self, why: str) -> int:
        """Close every link at once; how many logins that ended."""
        links = [link for link in self.workers.links if not link.closed]
        for attempt in self.attempts():
            attempt.give_up(FarhandError("unreachable", why))
        for link in reversed(links):
            link.close(why)
        return sum(link.transport != LANE and link.carrier not in links for link in links)

    def _used_by(self, context: LoginContext) -> None:  # noqa: B027 (optional)
        """Told of each client that is about to make a call."""

    @abstractmethod
    def attempts(self) -> list[Login]:
        """The attempts to connect that are under way."""

    @abstractmethod
    def current_link(self) -> Link | None:
        """One that is open, and that any client may use."""

    @abstractmethod
    def _own_account(self) -> str: ...

    @abstractmethod
    async def _own_link(self, context: LoginContext) -> Link: ...


class DirectHost(Host):
    """Its `transports` all lead to one account on one machine, and are tried in order."""

    def __init__(
        self, name: str, transports: Sequence[Transport], options: HostOptions, services: Services
    ) -> None:
        self._transports = transports
        self._link: Link | None = None
        self._login: Login | None = None
        self._incompatible: dict[Transport, Unsuitable] = {}
        super().__init__(name, transports[0].endpoint, options, services)

    def attempts(self) -> list[Login]:
        return [self._login] if self._login is not None and self._login.joinable else []

    def current_link(self) -> Link | None:
        return self._link if self._link is not None and self._link.usable else None

    def _own_account(self) -> str:
        user = self._transports[0].user
        return f"{user}@{self.endpoint}" if user else self.endpoint

    def _used_by(self, context: LoginContext) -> None:
        for transport in self._transports:
            transport.used_by(context.env)

    async def _own_link(self, context: LoginContext) -> Link:
        if link := self.current_link():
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

    def disconnect(self, why: str) -> int:
        self._incompatible = {}
        return super().disconnect(why)
