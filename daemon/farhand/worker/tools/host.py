"""Questions about the host itself, for `status`, `doctor` and `policy check`."""

from __future__ import annotations

from contextlib import suppress

from farhand.worker.calls.paths import locate, look_up

TYPE_CHECKING = False
if TYPE_CHECKING:
    from farhand.worker.calls.call import Call, Fields


def ping(call: Call) -> Fields:
    call.system.ping()
    return {}


def describe(call: Call) -> Fields:
    machine = call.machine
    while not machine.environment_ready.wait(0.05):
        call.check()
    return {
        "shell": machine.shell(),
        "rg": machine.program("rg"),
        "fd": machine.program("fd", "fdfind"),
        "state": machine.state,
        "profile_problem": machine.environment_problem,
    }


def judge(call: Call, *, path: str, write: bool, whole: bool, lenient: bool) -> Fields:
    """Raise `denied` if a tool would.

    `whole` is for one that takes all beneath the path along, `lenient` for one that tries other
    spellings.
    """
    if lenient:
        location = look_up(call, path, write=write)
    else:
        location = locate(call, path, write=write, follow=not whole)
    if whole:
        call.guard.check_tree(call, location.real)
    elif not write:
        call.guard.prepare_walk(call, location.real)
        with suppress(IsADirectoryError):
            call.guard.sealed_content(call, location.path, location.real)
    return {"path": location.real}
