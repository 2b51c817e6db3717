"""Carrying out one mutation: under its locks, journalled, and to a known end or a fence."""

import math
import os
import posixpath
import re
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import trio

from farhand.daemon.hosts.link import Fields, Link, LinkLost, RemoteCall, checked
from farhand.daemon.mutations.fences import KEPT_VARIABLES, Entry
from farhand.daemon.mutations.locks import Claim
from farhand.daemon.mutations.seen_versions import Place
from farhand.daemon.requests.route import Route
from farhand.protocol.errors import FarhandError
from farhand.protocol.requests import MAX_PATH_CHARACTERS
from farhand.worker.calls.paths import absolute

_ATTEMPTS = 24
_RESENDS = 3
_RECONNECT_SECONDS = 30  # how long a call with no timeout of its own waits to learn its outcome
_CANCELLED_SECONDS = 30  # how long a cancelled mutation may take to settle
_MAX_REMEMBERED_PLACES = 100_000


@dataclass
class Change:
    tool: str
    params: Fields
    paths: Sequence[str]  # as typed
    follows: bool = True  # whether a path that is a link stands for the link's target
    if_version: str | None = None
    checked: bool = False  # against what the client has read
    resendable: bool = True
    prepare: Callable[[], Awaitable[None]] | None = None  # run once, holding the locks


class _Undone(Exception):
    """The link was lost, and the host confirms that the mutation did not and will not happen."""


async def mutate(route: Route, change: Change) -> Fields:
    return await _Run(route, change).run()


class _Run:
    def __init__(self, route: Route, change: Change) -> None:
        self._route = route
        self._change = change
        self._exchange = route.exchange
        self._core = route.exchange.core
        self._endpoint = route.host.endpoint
        self._typed = [f"{'' if p.startswith('/') else route.cwd}\0{p}" for p in change.paths]

    async def run(self) -> Fields:
        # Before connecting, so that a host that is down gives `fenced` rather than `unreachable`.
        obvious = [(posixpath.normpath(p), None) for p in self._change.paths if p.startswith("/")]
        await self._core.fences.require_none(self._endpoint, obvious, self._typed)
        link = await self._route.link()
        await self._exchange.turn.take()
        claim = self._core.locks.claim()
        try:
            return await self._until_settled(claim, link)
        finally:
            claim.release()

    async def _until_settled(self, claim: Claim, link: Link) -> Fields:
        resends = 0
        for _ in range(_ATTEMPTS):
            spelled = self._spelled(link)
            places = self._places(spelled)
            if (keys := _lock_keys(link.greeting.machine, spelled, places)) != claim.keys:
                claim.want(keys)
            self._exchange.turn.pass_on()
            await claim.wait()
            await self._core.fences.require_none(self._endpoint, places, self._typed)
            if self._change.prepare is not None:
                prepare, self._change.prepare = self._change.prepare, None
                await prepare()
            locked_on, link = link, await self._route.link()
            await trio.lowlevel.checkpoint_if_cancelled()
            if link.greeting != locked_on.greeting or places != self._places(spelled):
                continue
            try:
                return await self._send(link, places)
            except _Undone:
                resends += 1
                if resends > _RESENDS or not self._change.resendable:
                    raise LinkLost(
                        "unreachable", "the connection was lost; nothing changed"
                    ) from None
            except FarhandError as error:
                if error.code != "moved":
                    raise
                self._learn(spelled, checked(error.details.get("places"), list[Place]))
        raise FarhandError("busy", f"{self._change.paths[0]} keeps leading to another file")

    def _spelled(self, link: Link) -> list[str]:
        home, login = link.greeting.home, link.greeting.login_directory
        return [absolute(path, self._route.cwd, home, login) for path in self._change.paths]

    def _places(self, spelled: list[str]) -> list[Place]:
        """Where each path led last time. Most lead to themselves, so that is the first guess."""
        known, follows = self._core.places, self._change.follows
        return [known.get((self._endpoint, follows, path)) or _guess(path) for path in spelled]

    def _learn(self, spelled: list[str], places: list[Place]) -> None:
        known = self._core.places
        if len(known) > _MAX_REMEMBERED_PLACES:
            known.clear()
        for path, place in zip(spelled, places, strict=False):
            if len(place[0]) + len(place[1] or "") > MAX_PATH_CHARACTERS:
                raise FarhandError("io_error", "the host sent an impossibly long path")
            known[self._endpoint, self._change.follows, path] = place

    async def _send(self, link: Link, places: list[Place]) -> Fields:
        change, caller = self._change, self._exchange.caller
        expected, basis = change.if_version, "if_version"
        if expected is None and change.checked:
            must_know = caller.agent and change.tool == "write"
            expected, basis = caller.memory.expectation(
                self._endpoint, places[0], must_know=must_know
            )
        entry = self._entry(link, places)
        terms = {"name": entry.name, "places": places, "expected": expected, "basis": basis}
        self._core.fences.begin(entry)
        try:
            call = self._route.start(link, change.tool, {**change.params, "terms": terms})
        except FarhandError:
            self._core.fences.end(entry)
            raise
        result = await self._conclude(call, entry)
        self._remember(places, result)
        for watcher in self._core.watched:
            if watcher.greeting.machine == link.greeting.machine:
                watcher.notify(changed=True)
        return result

    def _entry(self, link: Link, places: list[Place]) -> Entry:
        route = self._route
        return Entry(
            name=os.urandom(8).hex(),
            method=self._exchange.method,
            host=route.host.name,
            endpoint=self._endpoint,
            account=route.host.account(sudo=route.sudo),
            sudo=route.sudo,
            ssh_config=route.visitor.ssh_config,
            env={k: route.visitor.env[k] for k in KEPT_VARIABLES if k in route.visitor.env},
            epoch=link.greeting.epoch,
            paths=[path for path, _ in places],
            aliases=self._typed + [inode for _, inode in places if inode],
            since=time.time(),
        )

    async def _conclude(self, call: RemoteCall, entry: Entry) -> Fields:
        """The locks are held throughout, whatever becomes of the request."""
        fences = self._core.fences
        try:
            await call.finished()
        except trio.Cancelled:
            call.cancel()
            limit = min(self._exchange.scope.deadline, trio.current_time() + _CANCELLED_SECONDS)
            with trio.CancelScope(deadline=limit, shield=True):
                await call.finished()
            await self._route.wind_down(call)
        call.abandon()
        if call.outcome is None:
            reason = call.link.why_closed or "the host did not answer in time"
            return await self._find_out(entry, reason)
        if call.outcome[1].get("code") == "unsettled":
            return await self._find_out(entry, str(call.outcome[1].get("message"))[:1000])
        if fences.end(entry):
            call.link.forget(entry.name)
        try:
            return self._route.outcome(call)
        except FarhandError as error:
            torn = str(error.details.get("fence"))
            if error.code == "fenced" and re.fullmatch("[0-9a-f]{16}", torn):
                raise self._adopt(replace(entry, name=torn), error.message) from error
            raise

    def _adopt(self, entry: Entry, reason: str) -> FarhandError:
        """The host knows of another daemon's torn write. Make it a fence that can be cleared."""
        fences = self._core.fences
        if entry.name not in fences.standing:
            fences.begin(entry)
            fences.erect(entry, reason[:1000])
        return fences.standing[entry.name].error("fenced")

    async def _find_out(self, entry: Entry, reason: str) -> Fields:
        fence = self._core.fences.erect(entry, reason, replace(self._route.visitor, ask=None))
        timeout_given = getattr(self._exchange.request, "timeout", None) is not None
        try:
            with trio.move_on_after(math.inf if timeout_given else _RECONNECT_SECONDS):
                while not (fence.lifted or fence.hopeless):
                    await fence.news.wait()
        except trio.Cancelled:
            # `timeout` and `cancelled` would both say that nothing happened.
            if fence.verdict is None:
                raise fence.error("outcome_unknown") from None
        if fence.verdict is None:
            raise fence.error("outcome_unknown")
        if fence.verdict.outcome != "landed":
            raise _Undone
        return fence.verdict.result or {}

    def _remember(self, places: list[Place], result: Fields) -> None:
        memory = self._exchange.caller.memory
        try:
            if self._change.checked:
                old, new = (str(result.get(key))[:200] for key in ("previous_version", "version"))
                memory.changed(
                    self._endpoint, places[0], old, new, whole=self._change.tool == "write"
                )
            else:
                for place in places:
                    memory.forget(self._endpoint, place)
        except FarhandError:
            pass  # the change is made; at worst the client's next one is `stale`


def _guess(path: str) -> Place:
    return posixpath.normpath(path), None


def _lock_keys(machine: str, spelled: list[str], places: list[Place]) -> dict[Hashable, bool]:
    """Each directory above is shared, so that moving or removing one waits for what is beneath."""
    keys: dict[Hashable, bool] = {}
    for path, _ in places:
        while (path := path.rpartition("/")[0]) and (machine, path) not in keys:
            keys[machine, path] = False
    for typed, (path, inode) in zip(spelled, places, strict=True):
        # The spelling keeps mutations through a link in order while its target is being learnt.
        keys[machine, path] = keys[machine, typed] = keys[machine, inode or path] = True
    return keys
