"""Workers that run under sudo, as root or as another user, and who may use them."""

import math
import re
import shlex
from contextlib import suppress

import trio

from farhand.daemon.hosts.bootstrap import Boot
from farhand.daemon.hosts.entering import Entrance, Way
from farhand.daemon.hosts.link import Link
from farhand.daemon.hosts.login import LoginContext, auth_required
from farhand.daemon.nested_names import SUDO
from farhand.protocol import methods, requests
from farhand.protocol.errors import FarhandError
from farhand.worker.contract.messages import Context

_START_SECONDS = 30
# A prompt is a line left open. sudo's warnings look like one while they arrive, piece by piece.
_PROMPT = re.compile(rb"^(?!sudo).+\Z", re.M)
# A service account often has a shell that only refuses, and may have no home.
_AS_A_LOGIN = (
    "case $SHELL in */nologin|*/false) SHELL=$(command -v bash || command -v sh);; esac; "
    'cd 2>/dev/null; exec "$@"'
)


class Privileges(Entrance):
    """A worker that needed a password or other approval serves only its client, and expires.

    With a `user`, it is a host of its own, with that user's home. Without, it is the `sudo` of
    the host that carries it, and keeps that host's directories.
    """

    def __init__(self, way: Way, user: str | None = None) -> None:
        super().__init__(way)
        self._user = user
        self._as_user = "" if user is None else f" -H -u {shlex.quote(user)}"
        self._starting: dict[str, trio.Event] = {}

    async def _open(self, context: LoginContext) -> Link:
        client = context.identity
        while client in self._starting:
            await self._starting[client].wait()
        if link := self.current_link(client):
            return link
        self._starting[client] = trio.Event()
        try:
            link = await self._elevate(carrier := await self._way.carrier_for(context), context)
        finally:
            self._starting.pop(client).set()
        if not link.prompted and (other := self.current_link(client)):
            link.close("another client was quicker")
            return other
        link.transport, link.owner = SUDO, client if link.prompted else None
        first = carrier if self._user is None else link
        self._adopt(link, carrier, first=first, elevated=self._user in (None, "root"))
        if link.prompted:
            self._services.tasks.start_soon(self._expire, link)
        return link

    async def _elevate(self, carrier: Link, context: LoginContext) -> Link:
        """The new link is `prompted` unless sudo would have started it for anyone."""
        boot, host, tasks = Boot(self._way.python), self._way.workers.host, self._services.tasks
        # -k: neither use nor leave a ticket, which any other client's command could use too.
        sudo = "exec sudo -k -S" if context.ask else "LANGUAGE=C exec sudo -k -n"
        argv = boot.argv() if self._user is None else ["sh", "-c", _AS_A_LOGIN, "sh", *boot.argv()]
        pipe = self._run(carrier, f"{sudo}{self._as_user} --", argv, Context(cwd="/"), {})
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
            raise carrier.lost() if carrier.closed else self._refusal(pipe.error_text())
        link.prompted, link.reason = True, "with a password" if prompted else "with approval"
        try:
            # A fingerprint or a push to a phone satisfies sudo with nothing typed. This is tested
            # last because a failure of `sudo -n` can send mail to the host's administrator.
            if not prompted and (context.ask is None or await self._is_nopasswd(carrier)):
                link.prompted, link.reason = False, "NOPASSWD"
        except BaseException:
            link.close("its start was interrupted")
            raise
        return link

    async def _expire(self, link: Link) -> None:
        with trio.move_on_after(self._services.config.sudo_timeout) as waiting:
            link.pipe.on_end.append(waiting.cancel)
            await trio.sleep_forever()
        link.revoke()

    async def _is_nopasswd(self, carrier: Link) -> bool:
        # It names the program that starts a worker, since sudoers can treat each differently.
        request = requests.Bash(command=f"exec sudo -k -n{self._as_user} -- sh -c :", capture=False)
        call = carrier.start(methods.BASH, request, Context(cwd="/"))
        try:
            with trio.move_on_after(_START_SECONDS):
                await call.finished()
                return call.result()["exit_code"] == 0
            return False
        finally:
            call.abandon()

    def _refusal(self, sudo_said: str) -> FarhandError:
        if not sudo_said or re.search("(password|authentication) is required", sudo_said):
            flags = ["--sudo"] * (self._user is None)
            return auth_required(self._way.workers.host, "sudo needs a password", *flags, "--share")
        return FarhandError("permission_denied", sudo_said)
