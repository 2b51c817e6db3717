"""Committing many new files together, as safely as `replace` commits one.

All are staged before the first is synced, so the disk takes them in one go and not one at a time.
Each is on the disk before it gets its name.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress

from farhand.worker.history.recording import recording

from .draft import Draft, stamp
from .mutation import Mutation, temporary_name


def create_together(
    mutation: Mutation, drafts: Mapping[str, Draft], landed: Callable[[str], None]
) -> None:
    """`drafts` are by resolved path. One that does not land is left for `commit` to try."""
    system, check = mutation.system, mutation.call.check
    mutation.record(intent="repeatable")
    staged = {}
    for real, draft in drafts.items():
        check()
        path = mutation.scratch(temporary_name(real))
        with suppress(OSError), system.create(path, 0o600) as file:
            draft.pour_into(file)
            stamp(file, None if draft.mode is None else draft.mode.bits, draft.mtime_ns)
            file.start_sync(0, draft.size)
            staged[real] = path
    by_directory = defaultdict(list)
    for real, path in staged.items():
        check()
        # It is opened again, since keeping them all open could use up the host's descriptors.
        with suppress(OSError), system.open(path) as file:
            file.sync()
            by_directory[os.path.dirname(real)].append(real)
    contents = {real: drafts[real].content for reals in by_directory.values() for real in reals}
    with recording(mutation.call, contents) as left_alone:
        left_alone.update(contents)
        for reals in by_directory.values():
            with suppress(OSError), mutation.creating(reals[0]):
                for real in reals:
                    if system.stat_or_none(real, follow=False) is None:
                        system.rename(staged[real], real)
                        left_alone.remove(real)
                        mutation.consumed(staged[real])
                        mutation.changed_directory(real)
                        landed(real)
