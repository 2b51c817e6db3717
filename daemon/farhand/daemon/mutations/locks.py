"""Fair locks on several keys at once.

A claim is granted all its keys together, once no claim that holds or came earlier conflicts with
it. Nobody waits while holding, and the earliest waiter waits only for holders, so there is no
deadlock and no starvation.
"""

import itertools
from collections.abc import Hashable, Mapping

import trio

Keys = Mapping[Hashable, bool]  # each with whether it is wanted exclusively


class _Queue:
    def __init__(self) -> None:
        self.exclusive: dict[Claim, None] = {}
        self.shared: dict[Claim, None] = {}


class Claim:
    """A place in the queues. `release` it whether or not it was granted."""

    def __init__(self, table: "LockTable", ticket: int) -> None:
        self.ticket = ticket
        self.keys: Keys = {}
        self.granted = False
        self.event = trio.Event()
        self._table = table

    def want(self, keys: Keys) -> None:
        """Give up the keys held or awaited for these, keeping the place in line."""
        self._table.move(self, keys)

    async def wait(self) -> None:
        if not self.granted:
            await self.event.wait()

    def release(self) -> None:
        self._table.move(self, {})


class LockTable:
    def __init__(self) -> None:
        self._queues: dict[Hashable, _Queue] = {}
        self._tickets = itertools.count()

    def __len__(self) -> int:
        return len(self._queues)

    def claim(self) -> Claim:
        return Claim(self, next(self._tickets))

    def move(self, claim: Claim, keys: Keys) -> None:
        candidates: dict[Claim, None] = {}
        for key, exclusive in claim.keys.items():
            queue = self._queues[key]
            del (queue.exclusive if exclusive else queue.shared)[claim]
            if queue.exclusive:
                candidates[min(queue.exclusive, key=_ticket)] = None
            if exclusive:
                candidates.update(queue.shared)
            if not (queue.exclusive or queue.shared):
                del self._queues[key]
        claim.keys, claim.granted, claim.event = keys, False, trio.Event()
        for key, exclusive in keys.items():
            queue = self._queues.get(key) or self._queues.setdefault(key, _Queue())
            (queue.exclusive if exclusive else queue.shared)[claim] = None
            candidates[claim] = None
        for candidate in sorted(candidates, key=_ticket):
            if not candidate.granted and not self._blocked(candidate):
                candidate.granted = True
                candidate.event.set()

    def _blocked(self, claim: Claim) -> bool:
        for key, exclusive in claim.keys.items():
            queue = self._queues[key]
            for rival in itertools.chain(queue.exclusive, queue.shared if exclusive else ()):
                if rival.granted or rival.ticket < claim.ticket:
                    return True
        return False


def _ticket(claim: Claim) -> int:
    return claim.ticket
