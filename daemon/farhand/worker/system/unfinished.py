"""The names of the transactions that are under way on this account.

A worker looks here before each call, since another may have died between two files of one. A worker
that starts reads every intent log instead, so none of this needs to outlast a power cut.
"""

from __future__ import annotations

import os
from contextlib import suppress

from .machine import Machine


def _directory(machine: Machine) -> str | None:
    place = machine.private.epoch_place
    return f"{place}/unfinished" if place and machine.system.native else None


def names(machine: Machine) -> list[str]:
    with suppress(OSError):
        if directory := _directory(machine):
            return os.listdir(directory)
    return []


def add(machine: Machine, name: str) -> None:
    with suppress(OSError):
        if directory := _directory(machine):
            machine.system.make_directories(directory, 0o700)
            os.symlink(name, f"{directory}/{name}")


def remove(machine: Machine, name: str) -> None:
    with suppress(OSError):
        if directory := _directory(machine):
            os.unlink(f"{directory}/{name}")
