"""Extra channels for uploads, since sshd lets one channel have only 2 MiB on its way in."""

from contextlib import suppress

import trio

from farhand.daemon.hosts.bootstrap import Boot
from farhand.daemon.hosts.link import Link
from farhand.daemon.hosts.login import CONNECT_SECONDS
from farhand.daemon.hosts.workers import Workers
from farhand.daemon.transports.transport import Unsuitable
from farhand.protocol.errors import FarhandError

LANE = "lane"
_LANES = 4


class Lanes:
    def __init__(self, workers: Workers, python: str | None) -> None:
        self._workers = workers
        self._python = python
        self._tried: Link | None = None  # a login that is opening lanes, or was refused them all

    def usable(self) -> list[Link]:
        return [link for link in self._workers.links if link.transport == LANE and link.usable]

    def open(self, first: Link) -> None:
        """Open them in the background, on the login of `first` if that allows it."""
        if first.usable and first is not self._tried and not self.usable():
            self._tried = first
            self._workers.services.tasks.start_soon(self._open_all, first)

    async def _open_all(self, first: Link) -> None:
        with trio.move_on_after(CONNECT_SECONDS):
            async with trio.open_nursery() as nursery:
                for _ in range(_LANES):
                    nursery.start_soon(self._open_one, first)
        if self.usable():
            self._tried = None  # so that they can be opened again after closing for being idle

    async def _open_one(self, first: Link) -> None:
        if first.pipe.open_sibling is not None:
            boot = Boot(self._python)
            with suppress(FarhandError, Unsuitable):  # sshd's MaxSessions may be reached
                pipe = await first.pipe.open_sibling(boot.argv())
                lane = await boot.finish(pipe, self._workers.services.tasks)
                lane.transport, lane.reason = LANE, "an extra channel for uploads"
                self._workers.adopt(lane, first)
