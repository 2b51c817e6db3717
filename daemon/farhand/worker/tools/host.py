"""Questions about the host itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.system import agent

if TYPE_CHECKING:
    from farhand.worker.contract import operations


@implements(lambda: operations.HOST_PING)
def host_ping(call: Call, request: operations.NoRequest) -> operations.NoResult:
    call.system.ping()
    return {}


@implements(lambda: operations.HOST_DESCRIBE)
def host_describe(call: Call, request: operations.NoRequest) -> operations.HostDescription:
    machine = call.machine
    login, groups = machine.login.current(call.check, retry=True), machine.login.groups
    if groups is not None:
        groups.look()
        groups.require_current(call.context.may_log_in_again)
    socket = login.variables.get(agent.VARIABLE)
    return {
        "shell": machine.shell(),
        "rg": machine.program("rg"),
        "private_directory": machine.private_directory,
        "profile_problem": login.problem,
        "groups_problem": groups.advice() if groups else None,
        "agent": socket,
        "agent_problem": agent.trouble_with(machine, socket) if socket else None,
        "agent_link_problem": machine.login.agent_link_problem,
    }
