"""The names of the transactions that are under way on this account.

A worker looks here before each call, since another may have died between two files of one. A worker
that starts reads every intent log instead, so none of this needs to outlast a power cut.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from functools import lru_cache
from queue import Empty, SimpleQueue

from farhand.worker.contract.identity import may_be_shared

from .machine import Machine
from .threads import POOL

_PATIENCE_SECONDS = 1
_looks: dict[object, float] = {}  # those under way in another thread, and when each is overdue


def _directory(machine: Machine) -> str | None:
    place = machine.private.epoch_place
    return f"{place}/unfinished" if place and machine.system.native else None


def names(machine: Machine) -> list[str]:
    with suppress(OSError):
        if directory := _directory(machine):
            return os.listdir(directory)
    return []


def names_unless_hung(machine: Machine) -> list[str]:
    """A home on a server that has stopped answering must not stop calls on other files."""
    if not _may_hang(machine):  # which spares a small read the cost of a second thread
        return names(machine)
    if any(overdue < time.monotonic() for overdue in list(_looks.values())):
        return []
    answer: SimpleQueue[list[str]] = SimpleQueue()

    def look() -> None:
        _looks[answer] = time.monotonic() + _PATIENCE_SECONDS
        answer.put(names(machine))
        del _looks[answer]

    try:
        POOL.run(look)
        return answer.get(timeout=_PATIENCE_SECONDS)
    except RuntimeError:  # The host allows no more threads.
        return names(machine)
    except Empty:
        return []


@lru_cache(maxsize=None)
def _may_hang(machine: Machine) -> bool:
    if (directory := _directory(machine)) is None:
        return False
    # The primitive `mount_table` would cost the first call a round trip, to fetch its module.
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as table:
        return may_be_shared(os.fsdecode(table.read()), machine.system.resolve(directory))
    return True


def add(machine: Machine, name: str) -> None:
    with suppress(OSError):
        if directory := _directory(machine):
            machine.system.make_directories(directory, 0o700)
            os.symlink(name, f"{directory}/{name}")


def remove(machine: Machine, name: str) -> None:
    with suppress(OSError):
        if directory := _directory(machine):
            os.unlink(f"{directory}/{name}")
