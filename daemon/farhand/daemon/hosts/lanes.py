"""Extra channels for large copies, since OpenSSH lets a channel have only 2 MiB on its way in."""

from contextlib import suppress
from weakref import WeakKeyDictionary

import trio

from farhand.daemon.hosts.bootstrap import Boot
from farhand.daemon.hosts.link import Link
from farhand.daemon.hosts.login import CONNECT_SECONDS
from farhand.daemon.hosts.pacing import Pacer
from farhand.daemon.hosts.workers import Workers
from farhand.daemon.transports.transport import Unsuitable
from farhand.protocol.errors import FarhandError

LANE = "lane"
_LANES = 4
_CHANNEL_WINDOW_BYTES = 2 << 20
# A burst after a stall can make a narrow link look wide, but not for this many pieces in a row.
_SUSTAINED_PIECES = 16
_OPENING_ROUND_TRIPS = 40  # behind a jump host, two logins one after the other


class Lanes:
    def __init__(self, workers: Workers, python: str | None) -> None:
        self._workers = workers
        self._python = python
        self._first: Link | None = None  # the link of the login that they belong to
        self._refused = False
        self._held_back: WeakKeyDictionary[Pacer, int] = WeakKeyDictionary()
        self.opening = False

    def usable(self) -> list[Link]:
        return [link for link in self._workers.links if link.transport == LANE and link.usable]

    def open(self, first: Link, pacer: Pacer) -> None:
        """Called for each piece of a copy, to open them in the background once they would help.

        That is when `pacer` keeps wanting more in flight than one channel allows. Each costs a
        worker, so a link that one channel can fill gets none.
        """
        if pacer.window_for_link <= _CHANNEL_WINDOW_BYTES:
            self._held_back.pop(pacer, None)
            return
        self._held_back[pacer] = pieces = self._held_back.get(pacer, 0) + 1
        if pieces < _SUSTAINED_PIECES or not first.usable or self.opening:
            return
        if first is not self._first:
            self._retire()
            self._first, self._refused = first, False
            first.pipe.on_end.append(lambda: self._retire() if first is self._first else None)
        if not (self._refused or self.usable()):
            self.opening = True
            self._workers.services.tasks.start_soon(self._open_all, first)

    def _retire(self) -> None:
        for lane in self.usable():
            lane.retire()

    async def _open_all(self, first: Link) -> None:
        with trio.move_on_after(CONNECT_SECONDS + _OPENING_ROUND_TRIPS * first.round_trip) as scope:
            first.pipe.on_end.append(scope.cancel)
            async with trio.open_nursery() as nursery:
                for _ in range(_LANES):
                    nursery.start_soon(self._open_one, first)
        self.opening, self._refused = False, not self.usable()
        if not first.closed:
            first.pipe.on_end.remove(scope.cancel)
            first.pipe.errors = b""  # a refused channel is not the reason for a later loss

    async def _open_one(self, first: Link) -> None:
        if first.pipe.open_sibling is None or first.closed:
            return
        boot = Boot(self._python)
        with suppress(FarhandError, Unsuitable):  # sshd's MaxSessions may be reached
            pipe = await first.pipe.open_sibling(boot.argv())
            lane = await boot.finish(pipe, self._workers.services.tasks)
            # A lane that is a login of its own may have been balanced onto another machine.
            if first.closed or lane.greeting["machine"] != first.greeting["machine"]:
                return lane.close("it is not beside the first worker")
            lane.transport, lane.reason = LANE, "an extra channel for large copies"
            self._workers.adopt(lane, first)
