"""Workers under sudo: starting one through the first worker, and which clients may use it."""

import math
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio

from farhand.daemon.hosts.bootstrap import Boot
from farhand.daemon.hosts.link import Link, LinkLost
from farhand.daemon.hosts.login import LoginContext, auth_required
from farhand.daemon.hosts.workers import Workers
from farhand.daemon.transports.nested import NestedTransport
from farhand.protocol import methods, requests
from farhand.protocol.errors import FarhandError
from farhand.worker.contract.messages import Context

SUDO = "sudo"
_START_SECONDS = 30
# It names the program that starts a worker, since sudoers can treat each program differently.
_NOPASSWD_TEST = "exec sudo -k -n -- sh -c :"
_SHARED = ""  # in place of an owner, for a worker that every client may use
# A prompt is a line left open. sudo's warnings look like one while they arrive, piece by piece.
_PROMPT = re.compile(rb"^(?!sudo).+\Z", re.M)


class Privileges:
    """A worker that needed a password or other approval serves only its client, and expires."""

    def __init__(
        self,
        workers: Workers,
        account: str,
        python: str | None,
        log_in: Callable[[LoginContext], Awaitable[Link]],
    ) -> None:
        self._workers = workers
        self._services = workers.services
        self._account = account
        self._python = python
        self._log_in = log_in
        self._links: dict[str, Link] = {}  # by owner
        self._starting: dict[str, trio.Event] = {}

    def _usable(self, owner: str) -> Link | None:
        self._links = {key: link for key, link in self._links.items() if link.usable}
        return self._links.get(owner)

    async def link(self, context: LoginContext) -> Link:
        owner = context.identity
        while owner in self._starting:
            await self._starting[owner].wait()
        if link := self._usable(owner) or self._usable(_SHARED):
            return link
        self._starting[owner] = trio.Event()
        try:
            try:
                link = await self._elevate(first := await self._log_in(context), context)
            except LinkLost:  # nothing has run yet, so it is safe to try again
                link = await self._elevate(first := await self._log_in(context), context)
        finally:
            self._starting.pop(owner).set()
        if not link.prompted and (shared := self._usable(_SHARED)):
            link.close("another client was quicker")
            return shared
        link.transport = SUDO
        self._links[owner if link.prompted else _SHARED] = link
        self._workers.adopt(link, first, elevated=True)
        if link.prompted:
            self._services.tasks.start_soon(self._expire, link)
        elif not first.prompted:
            # If it is retired for falling silent, the link that carries it has fallen silent too.
            link.pipe.on_end.append(lambda: first.retire() if link.retired else None)
        self._services.on_link(self._account, link)
        return link

    async def _elevate(self, first: Link, context: LoginContext) -> Link:
        """The new link is `prompted` unless sudo would have started it for anyone."""
        boot, host, tasks = Boot(self._python), self._workers.host, self._services.tasks
        # -k: neither use nor leave a ticket, which any other client's command could use too.
        sudo = "exec sudo -k -S --" if context.ask else "LANGUAGE=C exec sudo -k -n --"
        run = partial(first.start, methods.BASH, context=Context(cwd="/", carries_link=True))
        pipe = await NestedTransport(SUDO, self._account, sudo, run, tasks).open(boot.argv())
        prompted, link = False, None

        async def relay_prompts(scope: trio.CancelScope) -> None:
            nonlocal prompted
            while context.ask is not None:
                question = await pipe.next_prompt(_PROMPT)
                scope.deadline = math.inf
                answer = await context.ask(host, question, True)
                if answer is None or "\n" in answer:
                    return scope.cancel()
                prompted, scope.deadline = True, trio.current_time() + _START_SECONDS
                if not pipe.entered:
                    pipe.send(answer.encode(errors="surrogateescape") + b"\n")

        async with trio.open_nursery() as nursery:
            nursery.cancel_scope.deadline = trio.current_time() + _START_SECONDS
            nursery.start_soon(relay_prompts, nursery.cancel_scope)
            with suppress(FarhandError):
                link = await boot.finish(pipe, tasks, eager=False)
            nursery.cancel_scope.cancel()
        if link is None:
            raise first.lost() if first.closed else _refusal(host, pipe.error_text())
        link.prompted, link.reason = True, "with a password" if prompted else "with approval"
        try:
            # A fingerprint or a push to a phone satisfies sudo with nothing typed. This is tested
            # last because a failure of `sudo -n` can send mail to the host's administrator.
            if not prompted and (context.ask is None or await _is_nopasswd(first)):
                link.prompted, link.reason = False, "NOPASSWD"
        except BaseException:
            link.close("its start was interrupted")
            raise
        return link

    async def _expire(self, link: Link) -> None:
        with trio.move_on_after(self._services.config.sudo_timeout) as waiting:
            link.pipe.on_end.append(waiting.cancel)
            await trio.sleep_forever()
        link.retire()

    def share(self, owner: str) -> None:
        if owner in self._links:
            self._links[_SHARED] = self._links.pop(owner)

    def drop(self, owner: str) -> None:
        if link := self._usable(owner):
            link.retire()


async def _is_nopasswd(first: Link) -> bool:
    request = requests.Bash(command=_NOPASSWD_TEST, capture=False)
    call = first.start(methods.BASH, request, Context(cwd="/"))
    try:
        with trio.move_on_after(_START_SECONDS):
            await call.finished()
            return call.result()["exit_code"] == 0
        return False
    finally:
        call.abandon()


def _refusal(host: str, sudo_said: str) -> FarhandError:
    if not sudo_said or re.search("(password|authentication) is required", sudo_said):
        return auth_required(host, "sudo needs a password", sudo=True)
    return FarhandError("permission_denied", sudo_said)
