"""One host: its connection, opened on first use and again when lost, and its other workers."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import structlog
import trio

from farhand.daemon.hosts.bootstrap import Boot, NoWorker
from farhand.daemon.hosts.link import Link, LinkLost
from farhand.daemon.hosts.login import CONNECT_SECONDS, Gate, Login, Visitor, auth_required
from farhand.daemon.hosts.sudo import elevate
from farhand.daemon.pipes import ProcessPipe
from farhand.daemon.settings import LOCAL, Config, HostOptions
from farhand.daemon.transports.ssh import by_openssh as system
from farhand.daemon.transports.ssh import choice
from farhand.daemon.transports.ssh.config import Resolved, resolve
from farhand.daemon.transports.ssh.prompts import Prompts
from farhand.protocol.errors import FarhandError

if TYPE_CHECKING:
    from farhand.daemon.transports.ssh.by_asyncssh import Connection

_log = structlog.get_logger()
_SHARED = ""  # in place of an owner, for privilege that every client may use
_LANES = 4
# The errors that are not a host's answer: the call was stopped, or no link could be had for it.
UNANSWERED = ("timeout", "cancelled", "unreachable", "auth_required", "host_key", "config")


class Moved(FarhandError):
    """The name no longer leads where it did when the call was let through."""


@dataclass
class Services:
    """What all hosts share."""

    tasks: trio.Nursery
    gate: Gate
    prompts: Prompts
    config: Config  # as last loaded without error
    on_link: Callable[[str, Link], None] = lambda account, link: None


class Host:
    def __init__(
        self, name: str, resolved: Resolved | None, options: HostOptions, services: Services
    ) -> None:
        self.name = name
        self.resolved = resolved  # None for `local`
        self.options = options
        self.endpoint = resolved.endpoint if resolved else LOCAL
        self.links: list[Link] = []  # all that are open, retired ones included
        self.lanes: list[Link] = []  # extra channels for uploads
        self.phases: list[tuple[str, float]] = []  # of the latest login
        self.tasks = services.tasks
        self._services = services
        self._link: Link | None = None
        self._login: Login | None = None
        self._connection: Connection | None = None
        self._widening = False
        self._elevated: dict[str, Link] = {}
        self._elevating: dict[str, trio.Event] = {}
        self._asyncssh_failed: str | None = None

    @property
    def busy(self) -> bool:
        return bool(self.links) or (self._login is not None and self._login.joinable)

    def account(self, *, sudo: bool) -> str:
        user = f"{self.resolved.get('user')}@" if self.resolved else ""
        return f"{user}{self.endpoint}{' (sudo)' if sudo else ''}"

    def current_link(self) -> Link | None:
        return self._link if self._link is not None and self._link.usable else None

    async def link(self, visitor: Visitor, *, sudo: bool = False) -> Link:
        if sudo:
            return await self._elevated_link(visitor)
        if link := self.current_link():
            return link
        if self._login is None or not self._login.joinable:
            # ssh's own timeout does not cover the login and the worker's start, as this one does.
            of_ssh = (self.resolved and self.resolved.connect_timeout) or 0
            self._login = Login(self.name, visitor.connect_timeout or CONNECT_SECONDS + of_ssh)
            self.tasks.start_soon(
                self._login.run, partial(self._connect, visitor), self._services.gate
            )
        return await self._login.join(visitor)

    async def _connect(self, visitor: Visitor, login: Login) -> Link:
        if self.resolved is None:
            link = await self._start_locally()
        else:
            try:
                link = await self._by_asyncssh(self.resolved, visitor, login)
            except choice.NeedsSystemSsh as reason:
                if self.options.transport == "asyncssh":
                    message = f'{reason}; remove transport = "asyncssh" from config.toml'
                    raise FarhandError("unreachable", message) from reason
                link = await self._by_system_ssh(self.resolved, visitor, login)
                link.reason = str(reason)
                if isinstance(reason, choice.Incompatible):
                    self._asyncssh_failed = link.reason  # spare the server a failed login each time
        link.pipe.errors = b""  # a banner is no reason for a later loss
        self._link, self.phases, self._widening = link, login.phases, False
        self._adopt(
            link, link, login_env=bool(self.resolved) and self.options.login_env is not False
        )
        _log.info("connected", host=self.name, transport=link.transport, reason=link.reason)
        self._services.on_link(self.account(sudo=False), link)
        return link

    async def _start_locally(self) -> Link:
        boot, tasks = Boot(), self.tasks
        try:
            pipe = ProcessPipe(boot.local_argv, tasks, env=os.environ)
            link = await boot.finish(pipe, tasks)
        except OSError as error:
            raise FarhandError("unreachable", f"cannot start a worker: {error}") from error
        except NoWorker as error:
            raise system.failure(pipe) from error
        link.transport = LOCAL
        return link

    async def _by_asyncssh(self, resolved: Resolved, visitor: Visitor, login: Login) -> Link:
        if self.options.transport == "ssh":
            raise choice.NeedsSystemSsh("config.toml says so")
        if self._asyncssh_failed:
            raise choice.NeedsSystemSsh(self._asyncssh_failed)
        plan = await choice.plan(resolved, visitor.env)
        login.passed("known_hosts")
        from farhand.daemon.transports.ssh import by_asyncssh as direct

        connection = await direct.connect(plan, self.tasks)
        login.passed("login")
        try:
            link = await self._start_on(connection)
        except BaseException:
            connection.close()
            raise
        login.passed("worker")
        link.pipe.on_end.append(connection.close)
        if not link.greeting.native:  # the link's own ping cannot reach its sh while that is busy
            connection.close_if_silent_for(self._services.config.dead_after)
        link.transport, link.reason = "asyncssh", "all its settings map exactly"
        self._connection = connection
        return link

    async def _start_on(self, connection: "Connection") -> Link:
        boot = Boot(self.options.python)
        pipe = await connection.run(f"exec {boot.command}")
        try:
            return await boot.finish(pipe, self.tasks)
        except NoWorker as error:
            raise system.failure(pipe) from error

    async def _by_system_ssh(self, resolved: Resolved, visitor: Visitor, login: Login) -> Link:
        boot, services = Boot(self.options.python), self._services
        if self._link is not None:
            await _require_unmoved(resolved, visitor)

        async def answer(question: str, style: str) -> str | None:
            preamble, pipe.errors = pipe.last_words(), b""
            return await login.answer(question, style, preamble)

        with services.prompts.relayed(visitor.env, answer) as env:
            command, dead_after = f"exec {boot.command}", services.config.dead_after
            pipe = system.start(resolved, command, env, dead_after, services.tasks)
            try:
                link = await boot.finish(pipe, services.tasks)
            except NoWorker as error:
                failure = system.failure(pipe)
                if failure.code == "auth_required" and login.skipped_key:
                    failure = auth_required(self.name, f"a key needs its passphrase ({failure})")
                raise failure from error
        login.passed("login and worker")
        link.transport, link.prompted, self._connection = "ssh", login.prompted, None
        return link

    def _adopt(self, link: Link, first: Link, *, login_env: bool, sudo: bool = False) -> None:
        link.notify(
            home=first.greeting.home,
            login_directory=first.greeting.login_directory,
            elevated=sudo,
            local=self.resolved is None and not sudo,
            login_env=login_env,
        )
        self.links.append(link)
        self.tasks.start_soon(self._keep, link)

    async def _keep(self, link: Link) -> None:
        services = self._services
        await link.keep(lambda: (services.config.dead_after, services.config.idle_timeout))
        self.links.remove(link)
        self.lanes = [lane for lane in self.lanes if lane is not link]
        self._elevated = {k: v for k, v in self._elevated.items() if v is not link}
        _log.info("disconnected", host=self.name, transport=link.transport, why=link.why_closed)

    def widen(self) -> None:
        """Open lanes in the background: sshd lets one channel have only 2 MiB on its way in."""
        link = self.current_link()
        if (
            link
            and link.greeting.native
            and self._connection
            and not (self.lanes or self._widening)
        ):
            self._widening = True
            self.tasks.start_soon(self._open_lanes, link, self._connection)

    async def _open_lanes(self, first: Link, connection: "Connection") -> None:
        async def open_lane() -> None:
            with suppress(FarhandError, choice.NeedsSystemSsh):  # MaxSessions, most likely
                lane = await self._start_on(connection)
                lane.transport, lane.reason = "lane", "an extra channel for uploads"
                self.lanes.append(lane)
                self._adopt(lane, first, login_env=False)

        with trio.move_on_after(CONNECT_SECONDS):
            async with trio.open_nursery() as nursery:
                for _ in range(_LANES):
                    nursery.start_soon(open_lane)
        self._widening = not self.lanes and not first.closed  # refused once is refused

    async def _elevated_link(self, visitor: Visitor) -> Link:
        owner = visitor.identity
        while owner in self._elevating:
            await self._elevating[owner].wait()
        if link := self._privilege(owner) or self._privilege(_SHARED):
            return link
        self._elevating[owner] = trio.Event()
        try:
            try:
                first, link = await self._elevate(visitor)
            except LinkLost:  # nothing has run yet
                first, link = await self._elevate(visitor)
        finally:
            self._elevating.pop(owner).set()
        if not link.prompted and (shared := self._privilege(_SHARED)):
            link.close("another client was quicker")
            return shared
        link.transport, link.reason = "sudo", "with a password" if link.prompted else "NOPASSWD"
        self._elevated[owner if link.prompted else _SHARED] = link
        self._adopt(link, first, login_env=False, sudo=True)
        if link.prompted:
            self.tasks.start_soon(self._expire, link)
        elif not first.prompted:
            # It is retired when it falls silent, and its silence is that of the link beneath.
            link.pipe.on_end.append(lambda: first.retire() if link.retired else None)
        self._services.on_link(self.account(sudo=True), link)
        return link

    async def _elevate(self, visitor: Visitor) -> tuple[Link, Link]:
        first = await self.link(visitor)
        return first, await elevate(self.name, first, self.options.python, visitor, self.tasks)

    def _privilege(self, owner: str) -> Link | None:
        link = self._elevated.get(owner)
        return link if link is not None and link.usable else None

    async def _expire(self, link: Link) -> None:
        with trio.move_on_after(self._services.config.sudo_timeout) as waiting:
            link.pipe.on_end.append(waiting.cancel)
            await trio.sleep_forever()
        link.retire()

    def share_privilege(self, owner: str) -> None:
        if owner in self._elevated:
            self._elevated[_SHARED] = self._elevated.pop(owner)

    def drop_privilege(self, owner: str) -> None:
        if link := self._privilege(owner):
            link.retire()

    def retire(self) -> None:
        for link in list(self.links):
            link.retire()

    def disconnect(self, why: str) -> int:
        """Close every link at once; how many logins that ended."""
        logins = sum(
            link.transport not in ("sudo", "lane") and not link.closed for link in self.links
        )
        if self._login is not None:
            self._login.give_up(FarhandError("unreachable", why))
        for link in reversed(self.links):
            link.close(why)
        self._asyncssh_failed = None
        return logins


async def _require_unmoved(resolved: Resolved, visitor: Visitor) -> None:
    """ssh reads its config anew, but a call that reconnects keeps its policy and fences."""
    now = await resolve(resolved.name, resolved.config_path, visitor.env)
    if (now.endpoint, now.get("user")) != (resolved.endpoint, resolved.get("user")):
        raise Moved("config", "the ssh config now leads elsewhere; make the call again")
