"""A request's way to a worker: the host chosen, the policy applied, the link opened."""

import math
import posixpath
from collections.abc import Awaitable, Callable
from hashlib import sha256

import trio

from farhand.daemon.hosts.host import Host
from farhand.daemon.hosts.link import Fields, Guard, Link, LinkLost, RemoteCall, checked
from farhand.daemon.hosts.login import Visitor
from farhand.daemon.policy import signatures
from farhand.daemon.policy.policy import Access, Standing
from farhand.daemon.requests.exchange import Exchange
from farhand.daemon.settings import LOCAL, host_name
from farhand.protocol.errors import FarhandError
from farhand.protocol.requests import OnHost

OnPart = Callable[[Fields], Awaitable[None]]
_RETRIES = 2
_MAX_SEALS = 200
_MAX_RECONNECT_PAUSE_SECONDS = 5


class Route:
    def __init__(
        self,
        exchange: Exchange,
        host: Host,
        visitor: Visitor,
        standing: Standing,
        *,
        cwd: str | None,
        sudo: bool,
    ) -> None:
        self.exchange = exchange
        self.host = host
        self.visitor = visitor
        self.standing = standing
        self.cwd = cwd
        self.sudo = sudo
        self.sent = False  # whether any call has gone out
        self.as_caller = host.name == LOCAL and not sudo  # with the caller's environment and umask

    async def link(self) -> Link:
        return await self.host.link(self.visitor, sudo=self.sudo)

    def guard(self, link: Link) -> Guard | None:
        # A host that falsely claims to be this machine only gets more rules.
        here = link.greeting.machine == self.exchange.core.machine_id
        return self.standing.guard_here if here else self.standing.guard

    def start(self, link: Link, tool: str, params: Fields) -> RemoteCall:
        self.sent = True
        link.used = now = trio.current_time()
        deadline = self.exchange.scope.deadline
        return link.start(
            tool,
            params,
            guard=self.guard(link),
            cwd=self.cwd,
            umask=self.exchange.caller.umask if self.as_caller else None,
            # The worker keeps time too, so that a command ends even if the link is silent.
            timeout=None if deadline == math.inf else deadline - now,
        )

    async def finish(self, call: RemoteCall, on_part: OnPart | None = None) -> Fields:
        """See a call to its end. If the request stops, so does the call, whose last word counts."""
        try:
            while (part := await call.next_part()) is not None:
                if on_part is not None:
                    await on_part(part)
        except trio.Cancelled:
            # Cancellation is a state, not an event: the caller's next wait raises it again.
            if on_part is not None and call.over:
                raise  # part of the stream was not delivered
            await self.wind_down(call)
            if call.outcome is None:
                raise
        finally:
            call.abandon()
        return self.outcome(call)

    async def wind_down(self, call: RemoteCall) -> None:
        """Ask for a call to stop, and wait briefly. A link that says nothing is not used again."""
        link, asked = call.link, trio.current_time()
        call.cancel()
        with trio.CancelScope(deadline=asked + 0.4 + min(3 * link.round_trip, 1), shield=True):
            await call.finished()
        if not call.over and link.heard < asked and not link.prompted:
            link.retire()

    def outcome(self, call: RemoteCall) -> Fields:
        if call.outcome is not None and "would_block" in call.outcome[1]:
            rules = checked(call.outcome[1]["would_block"], list[str])
            self.exchange.would_block.update(rule[:200] for rule in rules[:10])
        try:
            return call.result()
        except FarhandError as error:
            error.details["host"] = self.host.name
            if error.code == "timeout":  # the worker's clock got there first
                self.exchange.scope.deadline = min(
                    self.exchange.scope.deadline, trio.current_time()
                )
            if error.code in ("timeout", "cancelled"):
                stopped = self.exchange.stop_error()
                error.code, error.message = stopped.code, stopped.message
            raise

    async def call(
        self,
        tool: str,
        params: Fields,
        on_part: OnPart | None = None,
        *,
        may_retry: Callable[[], bool] = lambda: True,
        patient: bool = False,
        alongside: Callable[[RemoteCall], Awaitable[None]] | None = None,
    ) -> Fields:
        """Make a call, and again after a lost link if `may_retry`. `params` is read each time.

        A `patient` call waits for as long as it takes for the host to come back.
        """
        losses = seals = 0
        while seals < _MAX_SEALS:
            link = await (self._link_eventually() if patient and losses else self.link())
            await trio.lowlevel.checkpoint_if_cancelled()
            call = self.start(link, tool, params)
            try:
                if alongside is None:
                    return await self.finish(call, on_part)
                return await self._finish_alongside(call, on_part, alongside)
            except LinkLost:
                losses += 1
                if not patient and (losses > _RETRIES or not may_retry()):
                    raise
            except FarhandError as error:
                if error.code != "unverified_seal":
                    raise
                seals += 1
                await self._judge_seal(link, checked(error.details.get("seal"), bytes))
        raise FarhandError("denied", f"a call may meet at most {_MAX_SEALS} seals")

    async def _link_eventually(self) -> Link:
        pause = 0.05
        while True:
            await trio.sleep(pause)
            try:
                return await self.link()
            except FarhandError as error:
                if error.code != "unreachable":
                    raise
            pause = min(2 * pause, _MAX_RECONNECT_PAUSE_SECONDS)

    async def _finish_alongside(
        self,
        call: RemoteCall,
        on_part: OnPart | None,
        alongside: Callable[[RemoteCall], Awaitable[None]],
    ) -> Fields:
        scope = trio.CancelScope()

        async def run() -> None:
            with scope:
                await alongside(call)

        self.host.tasks.start_soon(run)
        try:
            return await self.finish(call, on_part)
        finally:
            scope.cancel()

    async def _judge_seal(self, link: Link, seal: bytes) -> None:
        if self.standing.trust is None:
            raise FarhandError("io_error", "the host sent a seal that nobody asked for")
        refusal = await signatures.refusal(seal, self.standing.trust, self.visitor.env)
        link.notify(
            guard=link.guard_id(self.guard(link)), seal=sha256(seal).hexdigest(), refusal=refusal
        )


def visitor_for(exchange: Exchange) -> Visitor:
    caller = exchange.caller
    defaults = caller.defaults()
    return Visitor(
        caller.identity, caller.env, defaults.ssh_config, defaults.connect_timeout, exchange.ask
    )


def chosen_host(exchange: Exchange, name: str | None) -> str:
    try:
        return exchange.caller.defaults().host if name is None else host_name(name)
    except ValueError as error:
        raise FarhandError("invalid_request", str(error)) from error


async def open_route(
    exchange: Exchange, request: OnHost, access: Access, *, client: tuple[str, ...] | None = None
) -> Route:
    """Raises `denied` for what can be refused without a look at the host. Does not connect."""
    core, caller = exchange.core, exchange.caller
    visitor = visitor_for(exchange)
    exchange.host = name = chosen_host(exchange, request.host)
    caller.require_reach(name, sudo=request.sudo)
    host = await core.pool.host(name, visitor)
    standing = await core.policy.standing(host, client or caller.names, visitor)
    if objection := standing.objection(access, sudo=request.sudo):
        rule, reason = objection
        if not standing.shadow:
            raise FarhandError("denied", f"{reason} ({rule})", rule=rule)
        exchange.would_block.add(rule)

    defaults = caller.defaults()
    cwd = (defaults.cwd if name == defaults.host else None) or host.options.cwd
    if cwd is None and name == LOCAL:
        cwd = caller.cwd
    if request.cwd is not None:
        anchored = cwd is None or request.cwd == "~" or request.cwd.startswith("~/")
        cwd = request.cwd if anchored else posixpath.join(str(cwd), request.cwd)
    return Route(exchange, host, visitor, standing, cwd=cwd, sudo=request.sudo)
