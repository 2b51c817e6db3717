"""Questions about the host itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements

if TYPE_CHECKING:
    from farhand.worker.contract import operations


@implements(lambda: operations.HOST_PING)
def host_ping(call: Call, request: operations.NoRequest) -> operations.NoResult:
    call.system.ping()
    return {}


@implements(lambda: operations.HOST_DESCRIBE)
def host_describe(call: Call, request: operations.NoRequest) -> operations.HostDescription:
    machine = call.machine
    while not machine.environment_ready.wait(0.05):
        call.check()
    return {
        "shell": machine.shell(),
        "rg": machine.program("rg"),
        "private_directory": machine.private_directory,
        "profile_problem": machine.environment_problem,
    }
