"""A second worker under sudo, started by the first and reached through it."""

import re
from contextlib import suppress

import trio

from farhand.daemon.hosts.bootstrap import Boot, NoWorker
from farhand.daemon.hosts.link import Link, LinkLost
from farhand.daemon.hosts.login import Visitor, auth_required
from farhand.daemon.pipes import Pipe, Wakeup
from farhand.protocol.errors import FarhandError

_START_SECONDS = 30
_PIECE_BYTES = 1 << 18
_SETTLE_SECONDS = 0.1
# A prompt is a line left open. sudo's warnings look like one while they arrive, piece by piece.
_PROMPT = re.compile(rb"^(?!sudo).+\Z", re.M)


class _Tunnel(Pipe):
    """A command on a link, as a pipe."""

    def __init__(self, link: Link, command: str, tasks: trio.Nursery) -> None:
        super().__init__()
        self.admitted = False  # sudo is through, so input would now reach what it started
        self._spoke = Wakeup()  # on stderr
        params = {"command": command, "env": {}, "inherit": True}
        flags = {"input": True, "stream": True, "capture": False}
        self._call = link.start("bash", params | flags, cwd="/")
        tasks.start_soon(self._run)

    def send(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            self._call.feed(data[start : start + _PIECE_BYTES])

    def _release(self) -> None:
        # Only root could kill it. It ends by itself, once its mutations have settled.
        self._call.feed(b"")

    async def next_prompt(self) -> str:
        """With all that came before it. The host's sudoers and PAM choose the words."""
        while True:
            while self.admitted or not _PROMPT.search(self.errors):
                await self._spoke.wait()
            seen = self.errors
            await trio.sleep(_SETTLE_SECONDS)
            if self.errors == seen and not self.admitted:
                self.errors = b""
                return seen.decode(errors="replace").lstrip("\n")

    async def _run(self) -> None:
        try:
            while (part := await self._call.next_part()) is not None:
                if isinstance(data := part.get("stdout"), bytes):
                    self.admitted = True
                    self.receiver(data)
                elif isinstance(data := part.get("stderr"), bytes):
                    self.note_errors(data)
                    self._spoke.ring()
        finally:
            self.close()
            self._call.abandon()


async def elevate(
    host: str, link: Link, python: str | None, visitor: Visitor, tasks: trio.Nursery
) -> Link:
    """The new link is `prompted` if a password was typed for it."""
    boot = Boot(python)
    # -k: neither use nor leave a ticket, which any other client's command could ride on.
    sudo = "exec sudo -k -S" if visitor.ask else "LANGUAGE=C exec sudo -k -n"
    tunnel = _Tunnel(link, f"{sudo} -- {boot.command}", tasks)
    prompted, elevated = False, None

    async def relay_prompts(scope: trio.CancelScope) -> None:
        nonlocal prompted
        while visitor.ask is not None:
            question = await tunnel.next_prompt()
            scope.deadline = float("inf")
            answer = await visitor.ask(host, question, True)
            if answer is None or "\n" in answer:
                return scope.cancel()
            prompted, scope.deadline = True, trio.current_time() + _START_SECONDS
            if not tunnel.admitted:
                tunnel.send(answer.encode(errors="surrogateescape") + b"\n")

    async with trio.open_nursery() as nursery:
        nursery.cancel_scope.deadline = trio.current_time() + _START_SECONDS
        nursery.start_soon(relay_prompts, nursery.cancel_scope)
        with suppress(NoWorker, FarhandError):
            elevated = await boot.finish(tunnel, tasks, eager=False)
        nursery.cancel_scope.cancel()
    if elevated is None:
        raise _failure(host, link, tunnel.last_words())
    elevated.prompted = prompted
    return elevated


def _failure(host: str, link: Link, words: str) -> FarhandError:
    if link.closed:
        return LinkLost("unreachable", f"the connection was lost ({link.why_closed})")
    if not words or re.search("(password|authentication) is required", words):
        return auth_required(host, "sudo needs a password", sudo=True)
    return FarhandError("permission_denied", words)
