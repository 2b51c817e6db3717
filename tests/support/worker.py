"""Calls to the worker's tools in this process, with no daemon between."""

from farhand.worker.calls.call import Call
from farhand.worker.policy.guard import Guard
from farhand.worker.system.machine import Machine
from farhand.worker.system.native import NativeSystem


def make_call(cwd, *, system=None, machine=None, rules=(), emitted=None, timeout=None):
    """A call whose streamed parts are appended to `emitted`."""

    def send(fields):
        emitted.append(fields)
        return 0

    return Call(
        machine or Machine(system or NativeSystem()),
        Guard(rules),
        send,
        lambda used: None,
        cwd=str(cwd),
        timeout=timeout,
        credit=1,
    )
