"""Asking the user's login shell what its start-up files have set up.

The shell runs as it does in a terminal, and then prints a report. Each field of the report begins
with a random mark and a letter, so whatever the start-up files print is passed over.
"""

from __future__ import annotations

import os
import re
import shlex
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from .session import Session, Surroundings

PATIENCE_SECONDS = 30.0  # for which commands wait. A later report still counts when it comes.
_LIMIT_SECONDS = 600
_FALLBACK_SECONDS = 10
_MAX_HANDOVERS = 3
# These describe the shell that was asked, not the user's set-up.
_SHELL_VARIABLES = ("_", "PWD", "OLDPWD", "SHLVL", "PS1", "PS2", "AWKPATH", "AWKLIBPATH")
# A start-up file that becomes a terminal multiplexer does not do so when it is already inside one.
_INSIDE_MULTIPLEXER = dict.fromkeys(("TMUX", "STY", "ZELLIJ"), "/dev/null,0,0")

# The fields: V is a variable, U the umask, N the names of functions and aliases, D the text that
# defines them, H the command line of a shell that took over, and Z the end. `@@` is the mark.
# This is one line in single quotes, which every kind of shell reads alike.
_VARIABLES = (
    """'BEGIN { for (k in ENVIRON) printf "@@V%s=%s", k, ENVIRON[k]; """
    """printf "@@U"; system("umask"); printf "@@Z" }'"""
)
_HANDOVER = (
    """/bin/sh -c 'printf @@H; cat /proc/$PPID/cmdline 2>/dev/null || ps -o args= -p $PPID'"""
)
# An alias that hides a program is left out: `rm -i` would find nobody to ask, and remove nothing.
# A variable is defined only if it is unset, so that the command's environment outranks it.
_BASH = r"""
set +eu; IFS=$' \t\n'; set -f; unset -f command_not_found_handle
for __name in $(compgen -a); do
    if type -P -- "$__name" || [[ $(type -at -- "$__name") = *builtin* ]]; then
        unalias -- "$__name"
    fi >/dev/null
done
printf @@N; compgen -a -A function
printf @@D; echo 'shopt -s extglob'; declare -f
__exported=$'\n'$(compgen -e)$'\n'
for __name in $(compgen -v); do
    case $__name in __name | __exported | BASH* | FUNCNAME | PS[0-4] | TMOUT) continue ;; esac
    [[ $__exported = *$'\n'$__name$'\n'* ]] && continue
    printf '[[ ${%s+set} ]] || ' "$__name"; declare -p "$__name" || echo :
done
shopt -p; shopt -po pipefail; echo 'shopt -s expand_aliases'; alias -p
"""
_ZSH = r"""
__options=$(set +o); emulate -R zsh; setopt no_aliases; zmodload zsh/parameter
unfunction command_not_found_handler
for __name in ${(k)aliases}; do
    (( $+commands[$__name] || $+builtins[$__name] )) && unalias -- $__name
done
printf @@N; print -rl -- ${(k)functions:#_*} ${(k)aliases}
printf @@D; typeset -p fpath; typeset -f
for __name in ${(k)parameters}; do
    case $__name in __name | __options | ZSH_EXECUTION_STRING | TMOUT) continue ;; esac
    case $parameters[$__name] in *special* | *export* | *readonly* | undefined) continue ;; esac
    printf '(( $+%s )) || ' $__name; typeset -p -- $__name || print :
done
alias -L
__name='*(interactive|login|monitor|zle|shinstdin|privileged|rcs|exec|aliases)'
print -rl -- ${${(f)__options}:#$~__name}
"""
_DESCRIBE_FUNCTIONS = {
    "bash": f"\\shopt -u expand_aliases\n{_BASH}",
    "zsh": f"\\setopt no_aliases; \\eval {shlex.quote(_ZSH)}\n",
    "fish": "printf @@N; functions --names; ",
    "tcsh": "printf @@N; alias | cut -f 1; ",
}


class _NoReport(Exception):
    """The text says what the shell did instead."""


class _EndedEarly(_NoReport):
    pass


def dialect_of(shell: str) -> str:
    name = os.path.basename(shell)
    return "tcsh" if name.endswith("csh") else re.sub(r"[-\d.]+$", "", name)


def parse_report(output: bytes, mark: str, shell: str) -> tuple[Surroundings, list[str]] | None:
    """What the report says, and the words of the shell that took over, if one did."""
    fields = [(field[:1], field[1:]) for field in os.fsdecode(output).split(mark)[1:]]
    last = dict(fields)
    if "Z" not in last:
        return None
    pairs = (text.partition("=") for letter, text in fields if letter == "V")
    variables = {
        name: value
        for name, _, value in pairs
        if name and name not in _SHELL_VARIABLES and _INSIDE_MULTIPLEXER.get(name) != value
    }
    umask = re.fullmatch(r"[0-7]{1,4}", last.get("U", "").strip())
    found = Surroundings(
        variables,
        umask=int(umask[0], 8) if umask else None,
        shell=shell,
        functions=frozenset(last.get("N", "").split()),
        definitions=last.get("D", "").replace("\0", ""),
    )
    return found, last.get("H", "").replace("\0", " ").split()


class Inquiry:
    """One round of questions. `check` raises to abandon it.

    `meanwhile` is given a stopgap if the shell takes longer than commands should wait.
    """

    def __init__(
        self,
        session: Session,
        umask: int | None,
        check: Callable[[], None],
        meanwhile: Callable[[Surroundings], None],
    ) -> None:
        self._session = session
        self._check = check
        self._meanwhile = meanwhile
        environ = session.system.environ
        self._start = Surroundings(environ, umask, environ.get("SHELL") or "/bin/sh")
        self._patient_until = time.monotonic() + PATIENCE_SECONDS
        self._stopgap: Surroundings | None = None

    def run(self) -> Surroundings:
        try:
            return self._ask_interactive(self._start, ["-l"], _MAX_HANDOVERS)
        except _NoReport as failure:
            return (self._stopgap or self._ask_plain())._replace(problem=str(failure))

    def _ask_plain(self) -> Surroundings:
        """Most of what goes wrong in a start-up file is done for interactive shells alone."""
        with suppress(_NoReport):
            return self._ask(self._start, ["-l"], _FALLBACK_SECONDS, self._check)[0]
        return self._start

    def _mind_the_time(self) -> None:
        self._check()
        if self._stopgap is None and time.monotonic() > self._patient_until:
            self._stopgap = self._ask_plain()
            shell = self._start.shell
            problem = f"{shell} is still in its start-up files after {PATIENCE_SECONDS:g} s"
            self._meanwhile(self._stopgap._replace(problem=problem))

    def _ask_interactive(
        self, start: Surroundings, options: list[str], handovers: int
    ) -> Surroundings:
        question = ([*options, "-i"], _LIMIT_SECONDS, self._mind_the_time)
        try:
            return self._ask(start, *question)[0]
        except _EndedEarly:
            if not handovers:
                raise
        # It may have become a multiplexer, or another shell, which will run what is on its stdin.
        inside = start._replace(variables={**start.variables, **_INSIDE_MULTIPLEXER})
        found, successor = self._ask(inside, *question, expect_handover=True)
        if not successor:
            return found
        name, path = successor[0].lstrip("-"), found.variables.get("PATH", os.defpath)
        shell = (
            name if name.startswith("/") else self._session.system.which([name], path.split(":"))
        )
        login = successor[0].startswith("-") or bool({"-l", "--login"} & {*successor})
        try:
            return self._ask_interactive(
                found._replace(shell=shell or name), ["-l"] * login, handovers - 1
            )
        except _NoReport as failure:
            return found._replace(problem=str(failure))

    def _ask(
        self,
        start: Surroundings,
        options: list[str],
        seconds: float,
        check: Callable[[], None],
        *,
        expect_handover: bool = False,
    ) -> tuple[Surroundings, list[str]]:
        shell, mark = start.shell, os.urandom(8).hex()
        variables = f"{shlex.quote(self._session.program('awk') or 'awk')} {_VARIABLES}"
        script = (_DESCRIBE_FUNCTIONS.get(dialect_of(shell), "") + variables).replace("@@", mark)
        argv = [shell, *options, "-c", script]
        stdin = f"{_HANDOVER}; {variables}\n".replace("@@", mark) if expect_handover else ""
        if dialect_of(shell) == "tcsh" and "-l" in options and not expect_handover:
            argv, stdin = [shell, "-l"], f"{script}\n"  # its -l must stand alone
        elif dialect_of(shell) == "tcsh":
            argv = [word for word in argv if word != "-l"]
        status, stdout, stderr = self._run(
            argv, start.variables, start.umask, stdin, seconds, check
        )
        if report := parse_report(stdout, mark, shell):
            return report
        last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2][-200:]
        said = f" ({last_line})" if last_line and "job control" not in last_line else ""
        raise _EndedEarly(
            f"{shell} exited with {status} before its start-up files were through{said}"
        )

    def _run(
        self,
        argv: list[str],
        env: Mapping[str, str],
        umask: int | None,
        stdin: str,
        seconds: float,
        check: Callable[[], None],
    ) -> tuple[int, bytes, bytes]:
        shell, deadline = argv[0], time.monotonic() + seconds
        if umask is not None:  # the worker's own is what the last report said
            argv = ["/bin/sh", "-c", f'umask {umask:03o}; exec "$@"', "sh", *argv]
        try:
            return self._session.run(
                argv,
                seconds=seconds,
                cwd=self._session.system.login_directory,
                env=env,
                stdin=os.fsencode(stdin),
                check=check,
            )
        except TimeoutError:
            late = time.monotonic() > deadline
            what = f"take more than {seconds:g} s" if late else "print without end"
            raise _NoReport(f"the start-up files of {shell} {what}") from None
        except OSError as error:
            raise _NoReport(f"{shell} cannot be run: {error.strerror}") from error
