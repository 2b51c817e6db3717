"""Removing what has outlived its use from the private directory."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from farhand.worker.commit.intent_log import discard
from farhand.worker.contract.limits import INTENT_LOG_SECONDS
from farhand.worker.history.store import NotKept, store_of
from farhand.worker.system.machine import Machine
from farhand.worker.system.private import EPOCH, INTENT_LOGS

_DAY_SECONDS = 86400
_JOB_SECONDS = 7 * _DAY_SECONDS


def remove_expired(machine: Machine) -> None:
    discard(machine, *_older_than(machine, "output", _DAY_SECONDS))
    discard(machine, *_older_than(machine, "digests", 30 * _DAY_SECONDS))
    discard(machine, *_expired_intent_logs(machine))
    for table in _older_than(machine, "synced", 30 * _DAY_SECONDS):
        with suppress(OSError):
            _expire_sync_record(machine, table)
    for pointer in _older_than(machine, "partial", _DAY_SECONDS):
        with suppress(OSError):
            _expire_partial(machine, pointer)
    for directory in _older_than(machine, "jobs", _JOB_SECONDS):
        with suppress(OSError):
            _expire_job(machine, directory)
    with suppress(NotKept, FileNotFoundError):
        store_of(machine).trim()


def _expire_sync_record(machine: Machine, table: str) -> None:
    """A record lasts as long as its directory, which is looked for once a month."""
    from farhand.worker.commit.draft import stamp
    from farhand.worker.syncing.tables import is_orphan

    if is_orphan(machine, table):
        discard(machine, table)
    # Where a directory has two records, their times tell which is the later.
    elif len(machine.private.find(f"synced/{os.path.basename(table)}")) == 1:
        with machine.system.open(table) as file:
            stamp(file, None, time.time_ns())


def _expire_partial(machine: Machine, pointer: str) -> None:
    partial = machine.system.readlink(pointer)
    found = machine.system.stat_or_none(partial, follow=False)
    if found is None or _age(found.mtime_ns) > _DAY_SECONDS:
        discard(machine, partial, pointer)


def _expire_job(machine: Machine, directory: str) -> None:
    """A job's directory last changes when its log is closed."""
    from farhand.worker.commands.jobs import Job

    if Job(machine, directory).is_supervised():
        return
    try:
        # Nobody knows when a restart of the host ended a long job, so its week starts now.
        machine.system.create(f"{directory}/closed", 0o600).close()
    except FileExistsError:
        machine.system.remove_tree(directory)


def _expired_intent_logs(machine: Machine) -> list[str]:
    """All but the epoch, and the logs that keep a torn file fenced."""
    old = _older_than(machine, INTENT_LOGS, INTENT_LOG_SECONDS)
    markers = [path for path in old if "/inode-" in path]
    kept = {*map(os.path.basename, [EPOCH, *markers]), *map(machine.system.readlink, markers)}
    return [path for path in old if os.path.basename(path) not in kept]


def _age(mtime_ns: int) -> float:
    return time.time() - mtime_ns / 1e9


def _older_than(machine: Machine, name: str, seconds: float) -> list[str]:
    paths = []
    for directory in machine.private.find(name):
        paths += [f"{directory}/{entry}" for entry, _ in machine.system.entries(directory)]
    found = machine.system.stat_each(paths)
    return [path for path, s in zip(paths, found) if s is not None and _age(s.mtime_ns) > seconds]
