"""Choosing the private directory, and finding those that release 0.1.0 named after the host."""

from __future__ import annotations

import re
from contextlib import suppress

from farhand.worker.contract.identity import Identity
from farhand.worker.system.machine import Machine
from farhand.worker.system.primitives import System
from farhand.worker.system.private import HISTORY, spares_of

_NAMED_BY_KEY = r"worker-[0-9a-f]{16}(-[0-9a-f]{8})?"
# Links in the private directory. They keep what was found, since a job is proof only while it runs.
_EARLIER, _SEARCHED = "earlier-", "searched"


def open_private_directory(machine: Machine) -> None:
    system = machine.system
    if (state := _state_directory(system)) is None:
        return machine.private.open(None)
    identity = Identity(system, lambda *argv: machine.run(argv, seconds=10)[1], state)
    key = identity.key()
    directory = f"{state}/worker-{key}"
    machine.private.open(directory)

    names, links = _names_in(system, state), _names_in(system, directory)
    old = {n for n in names if n.startswith("worker-") and not re.fullmatch(_NAMED_BY_KEY, n)}
    ours = {n for n in old if n == _named_after(system.hostname) or _EARLIER + n in links}
    if old and _SEARCHED not in links:
        ours |= _under_former_names(machine, identity, key, state, old - ours)
    machine.private.earlier = [f"{state}/{name}" for name in sorted(ours)]
    others = {f"{state}/{name}" for name in names if name.startswith("worker-")}
    others.add(f"{state}/{HISTORY}")
    machine.private.neighbours = sorted(others - set(machine.private.places))
    with suppress(OSError):
        for link in [_EARLIER + name for name in ours] + [_SEARCHED] * bool(old):
            if link not in links:
                system.symlink("yes", f"{directory}/{link}")


def note_login_users_directories(machine: Machine, home: str) -> None:
    """Under sudo or in a container, the worker of the user who logged in has private files too."""
    system, state = machine.system, f"{home}/.local/state/farhand"
    paths = [f"{state}/{name}" for name in _names_in(system, state) if name.startswith("worker-")]
    paths.append(f"{state}/{HISTORY}")
    with suppress(OSError):
        paths += spares_of(system.stat(home).uid)
    machine.private.neighbours += sorted(set(paths) - set(machine.private.guarded))


def _state_directory(system: System) -> str | None:
    base = system.environ.get("XDG_STATE_HOME", "")
    with suppress(OSError):
        # sudo can keep the user's HOME, where root must not leave directories of its own.
        found = system.stat_or_none(base if base.startswith("/") else system.home)
        if found is None or found.uid == system.uid:
            return f"{base if base.startswith('/') else system.home + '/.local/state'}/farhand"
    return None


def _under_former_names(
    machine: Machine, identity: Identity, key: str, state: str, names: set[str]
) -> set[str]:
    """All of them, if no other machine can have used this home. Else those with a job here."""
    from farhand.worker.commands.jobs import Job

    if not names:
        return names
    others = [seen.hostname for other, seen in identity.sightings().items() if other != key]
    if not others and not identity.home_may_be_shared():
        return names
    ours = set()
    for name in names - set(map(_named_after, others)):
        jobs = f"{state}/{name}/jobs"
        with suppress(OSError):
            found = (Job(machine, f"{jobs}/{job}") for job in _names_in(machine.system, jobs))
            if any(job.is_supervised() for job in found):
                ours.add(name)
    return ours


def _named_after(hostname: str) -> str:
    return f"worker-{hostname.replace('/', '_')}"


def _names_in(system: System, directory: str) -> set[str]:
    with suppress(OSError):
        return {name for name, _ in system.entries(directory)}
    return set()
