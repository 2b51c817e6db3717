"""Where and with what a command runs."""

from __future__ import annotations

from farhand.worker.calls.call import Call
from farhand.worker.calls.paths import working_directory


class CommandSetup:
    """Raises `denied` for a command that the policy refuses."""

    def __init__(self, call: Call, command: str, env: dict[str, str]) -> None:
        self.cwd = working_directory(call)
        machine, callers_env = call.machine, call.context.env
        while callers_env is None and not machine.environment_ready.wait(0.05):
            call.check()
        inherited = machine.environment if callers_env is None else callers_env
        self.env = {**inherited, "PWD": self.cwd, **env}
        if call.guard.restricts:
            from .path_check import check_command

            check_command(call, command, self.cwd, self.env)
        self.shell = machine.shell()
