"""Where and with what a command runs."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

from farhand.worker.calls.call import Call
from farhand.worker.calls.paths import working_directory
from farhand.worker.system.agent import VARIABLE as AGENT_VARIABLE

from .functions import command_names, loader
from .unattended import unattended

# Linux takes at most 128 KiB in one argument, so a longer command is passed in pieces.
_PIECE_CHARACTERS = 30_000
_JOIN_PIECES = 'eval "set --; $(printf %s "$@")"'
_NOT_FOUND_STATUS = 127
_NOT_FOUND = re.compile(r"(?<![^\s:])([^\s:]+): (?:command )?not found$", re.M)
_EXPORTED_FUNCTION = re.compile(r"BASH_FUNC_([\w.:-]+)(?:%%|\(\))")


class CommandSetup:
    """Raises `denied` for a command that the policy refuses.

    A command that has a `terminal` keeps the user's editor, pager and prompts. One that will
    run the start-up files itself (`logs_in`) does not get what they set a second time.
    """

    def __init__(
        self,
        call: Call,
        command: str,
        env: dict[str, str],
        *,
        terminal: bool = False,
        logs_in: bool = False,
    ) -> None:
        self.cwd = working_directory(call)
        machine, callers_env = call.machine, call.context.env
        self._command = command
        self.logs_in = logs_in
        self._login = login = machine.login.current(call.check)
        self._groups = machine.login.groups
        if self._groups is not None:
            self._groups.require_current(call.context.may_log_in_again)
        inherited = login.variables if callers_env is None else callers_env
        if logs_in and callers_env is None:
            agent = {name: inherited[name] for name in [AGENT_VARIABLE] if name in inherited}
            inherited = {**call.system.environ, **agent}
        usual = _for_terminal(inherited) if terminal else unattended(inherited)
        if call.context.carries_link:  # the worker that it starts decides for each of its commands
            usual = dict(inherited)
        self.env = {**usual, "PWD": self.cwd, **env}
        if call.guard.restricts:
            from .path_check import check_command

            check_command(call, command, self.cwd, self.env)
        self.shell = machine.shell()
        self._is_bash = self.shell.endswith("bash")
        names = command_names(command) if login.definitions else set()
        self._loader = loader(login, names, self.env) if self._is_bash else ""

    def argv(self) -> list[str]:
        # Under sshd, Debian's bash would read ~/.bashrc again for every command.
        shell, command = [self.shell, *["--norc"] * self._is_bash, "-c"], self._command
        if not self._loader and len(command) <= _PIECE_CHARACTERS:
            return [*shell, command]
        starts = range(0, len(command), _PIECE_CHARACTERS)
        pieces = [command[i : i + _PIECE_CHARACTERS] for i in starts]
        return [*shell, self._loader + _JOIN_PIECES, self.shell, *pieces]

    def job_runner(self) -> str:
        """Shell text that runs the job's script, which is `$0`. Empty if it can run by itself."""
        before = ""
        # A job starts through sh, which drops the functions that bash exports, such as `module`.
        for variable in [*self.env] if self._is_bash else []:
            if found := _EXPORTED_FUNCTION.fullmatch(variable):
                name = f"FARHAND_FUNCTION_{len(before)}"
                self.env[name] = f"{found[1]} {self.env.pop(variable)}\nexport -f {found[1]}"
                before += f'eval "unset {name}; ${name}"; '
        if note := self._why_not_found(set()):
            say = f"[ $? != {_NOT_FOUND_STATUS} ] || printf %s {shlex.quote(_as_line(note))} >&2"
            before += f"trap {shlex.quote(say)} EXIT; "
        before += self._loader
        if before:
            self.env.setdefault("SHLVL", "1")  # or Debian's `bash -c` would read ~/.bashrc again
        return before and f'{before}. "$0"'

    def explain(self, status: int, errors: bytes) -> bytes:
        """A line to add to the command's `errors`, if the login is the likely cause of them."""
        note = None
        missing = {*_NOT_FOUND.findall(errors.decode(errors="replace"))}
        if missing or status == _NOT_FOUND_STATUS:
            note = self._why_not_found(missing)
        elif status and self._groups and b"permission denied" in errors.lower():
            self._groups.look()  # a directory service changes no file that could be watched
            note = self._groups.advice()
        return _as_line(note).encode(errors="replace") if note else b""

    def _why_not_found(self, missing: set[str]) -> str | None:
        login = self._login
        if login.problem:
            return f"what the start-up files set up may be missing, because {login.problem}"
        if not login.definitions and (names := sorted(missing & login.functions)):
            return (
                f"commands run in {self.shell}, which lacks what {login.shell} defines as "
                f"{', '.join(names)}; use `{login.shell} -ic 'COMMAND'`"
            )
        return None


def _for_terminal(inherited: Mapping[str, str]) -> dict[str, str]:
    """The variables that described some other terminal, or the lack of one, are replaced."""
    env = {name: value for name, value in inherited.items() if name not in ("COLUMNS", "LINES")}
    return {**env, "TERM": "xterm-256color"}


def _as_line(note: str) -> str:
    return f"farhand: {note}\n"
