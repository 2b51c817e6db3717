"""The environment that the user's own shell would give a command."""

from __future__ import annotations

import os

from .machine import Machine

_PROFILE_SECONDS = 3
# These describe the shell that was asked, not the user's set-up.
_SHELL_VARIABLES = ("_", "PWD", "OLDPWD", "SHLVL", "PS1", "PS2", "AWKPATH", "AWKLIBPATH")


def learn_environment(machine: Machine, *, login: bool) -> None:
    """Set `machine.environment`. A profile that hangs or fails leaves it as the session had it."""
    try:
        if login:
            _ask_login_shell(machine)
    finally:
        machine.environment_ready.set()


def _ask_login_shell(machine: Machine) -> None:
    shell = machine.system.environ.get("SHELL", "/bin/sh")
    mark = os.urandom(8).hex()
    awk = machine.program("awk") or "awk"
    # One line in single quotes, which every kind of shell reads alike.
    script = (
        f"""{awk} 'BEGIN {{ for (k in ENVIRON) printf "{mark}%s=%s", k, ENVIRON[k]; """
        f"""printf "{mark}" }}'"""
    )
    if shell.endswith("csh"):
        attempts = [([shell, "-l"], f"{script}\n".encode())]  # its -l must stand alone
    else:
        # Many start-up files set PATH only for interactive shells; some then start another shell.
        attempts = [([shell, "-l", *extra, "-c", script], b"") for extra in (["-i"], [])]
    for argv, stdin in attempts:
        try:
            _, stdout, _ = machine.run(
                argv, seconds=_PROFILE_SECONDS, cwd=machine.system.login_directory, stdin=stdin
            )
        except OSError as error:
            machine.environment_problem = f"{error.filename}: {error.strerror}"
            continue
        pairs = [item.partition("=") for item in os.fsdecode(stdout).split(mark)[1:-1]]
        if pairs:
            machine.environment = {k: v for k, _, v in pairs if k and k not in _SHELL_VARIABLES}
            return
    machine.environment_problem = (
        machine.environment_problem or f"{shell} exited before its start-up files were through"
    )
