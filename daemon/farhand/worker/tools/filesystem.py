"""Trying out on a scratch file what safe writes rely on, for `farhand doctor --write`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.paths import locate
from farhand.worker.commit.draft import Draft
from farhand.worker.commit.mutation import Mutation, begin_mutation
from farhand.worker.commit.replace import commit
from farhand.worker.system.primitives import identity_of

if TYPE_CHECKING:
    from farhand.worker.contract import operations

_SECONDS = 10
# The host's own programs set these and show them, so the code under test does not judge itself.
# For each kernel: how to set an extended attribute, how to set an ACL, and how to show both.
_SCRIPTS = {
    "Darwin": (
        'xattr -w farhand kept "$0"',
        'chmod +a "everyone allow readattr" "$0"',
        'xattr -p farhand "$0"; ls -ldeq "$0" | sed 1d',
    ),
    "FreeBSD": (
        'setextattr user farhand kept "$0"',
        'setfacl -m u:65534:r::allow "$0" || setfacl -m u:65534:r "$0"',
        'getextattr -q user farhand "$0"; getfacl -q "$0"',
    ),
    "Linux": (
        'setfattr -n user.farhand -v kept "$0"',
        'setfacl -m u:65534:r "$0"',
        'getfattr -d "$0"; getfacl "$0"',
    ),
}


@implements(lambda: operations.FILESYSTEM_EXAMINE)
def filesystem_examine(call: Call, request: operations.OnPath) -> operations.Findings:
    real = locate(call, request.path, write=True).real
    with begin_mutation(call, real) as mutation:
        with call.system.create(mutation.scratch(real), 0o640) as file:
            file.write(0, b"old")
        checks = (_replace, _attributes, _locks, _case)
        return {"findings": [check(mutation, real) for check in checks]}


def _save(mutation: Mutation, real: str) -> bool:
    """Whether a new file took the old one's place."""
    before = mutation.system.stat(real)
    done = commit(mutation, real, lambda _: Draft(b"new"))
    return not done["in_place"] and identity_of(mutation.system.stat(real)) != identity_of(before)


def _replace(mutation: Mutation, real: str) -> operations.Finding:
    if _save(mutation, real):
        return {"name": "replace", "ok": True, "detail": "a save is one atomic rename"}
    if mutation.system.blind_to_attributes or mutation.call.context.in_place:
        why = "this host cannot show attributes"
        why = why if mutation.system.blind_to_attributes else "`in_place` is set"
        return {"name": "replace", "ok": True, "detail": f"a save is made in place, since {why}"}
    detail = "a save is made in place, so a program that reads meanwhile can see half of it"
    return {"name": "replace", "ok": False, "detail": detail}


def _attributes(mutation: Mutation, real: str) -> operations.Finding:
    call = mutation.call

    def run(script: str) -> tuple[int, bytes]:
        return call.machine.run(("/bin/sh", "-c", script, real), seconds=_SECONDS)[:2]

    def look() -> object:
        found = call.system.stat(real)
        return found.mode, found.uid, found.gid, run(show)

    *setters, show = _SCRIPTS.get(call.system.kernel, ("false", "false", "true"))
    tried = ["owner", "mode"]
    untried: list[str] = []
    for what, script in zip(("extended attribute", "ACL"), setters):
        (untried if run(script)[0] else tried).append(what)
    before = look()
    how = "by rename" if _save(mutation, real) else "in place"
    kept = look() == before
    detail = f"a save {how} {'kept' if kept else 'lost one of'} these: {', '.join(tried)}"
    if untried:
        detail += f"; no {' or '.join(untried)} could be set to try"
    return {"name": "attributes", "ok": kept, "detail": detail}


def _locks(mutation: Mutation, real: str) -> operations.Finding:
    system = mutation.system
    if not system.native:
        detail = "not tried: with only sh, locks are farhand's own, and hold on this machine alone"
        return {"name": "locks", "ok": True, "detail": detail}
    with system.open(real) as first, system.open(real) as second:
        held = first.try_lock() and not second.try_lock()
    detail = "a lock keeps a second writer out" if held else "this filesystem ignores locks"
    return {"name": "locks", "ok": held, "detail": detail}


def _case(mutation: Mutation, real: str) -> operations.Finding:
    directory, name = os.path.split(real)
    other = os.path.join(directory, name.swapcase())
    if mutation.system.stat_or_none(other) is None:
        return {"name": "case", "ok": True, "detail": "names that differ in case are two files"}
    known = mutation.system.resolve(other) == real
    seen = "are treated as one" if known else "are not recognised as one"
    return {"name": "case", "ok": known, "detail": f"case is ignored here, and spellings {seen}"}
