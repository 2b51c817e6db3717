"""Giving a command the functions and aliases of the user's shell, if it uses any.

The definitions travel in the environment, since they can hold secrets: other users can see a
command's arguments, and a file would need room on the disk. All are loaded if one is used, because
functions call each other by names that they work out as they run.
"""

from __future__ import annotations

import re
import shlex

from farhand.protocol.errors import FarhandError
from farhand.worker.system.login_shell import dialect_of
from farhand.worker.system.session import Surroundings

_PIECE_CHARACTERS = 30_000  # Linux takes at most 128 KiB in one variable
_MAX_CHARACTERS = 1_500_000  # and usually 2 MiB in all
_SEPARATORS = re.compile(r"""[;&|(){}`"']""")
_BEFORE_A_NAME = re.compile(
    r"(?:if|then|elif|else|do|while|until|time|eval|type|command|declare|typeset|export|!|-\w+)\Z"
)
_ASSIGNMENT_OR_REDIRECTION = re.compile(r"\w+\+?=|\d*[<>]")
_SOURCING = frozenset(("source", "."))  # the file may use any function

# bash cannot read zsh's functions. Each call of one is made in a zsh that has the definitions, and
# that reports on descriptor 9 how the function changed the environment and the directory.
_CALL_IN_ZSH = r"""
__farhand_exports() {
    emulate -L zsh; local name; __farhand_now=()
    for name in ${(k)parameters[(R)*export*]}; do __farhand_now[$name]=${(P)name}; done
}
__farhand_report() {
    emulate -L zsh; local name; __farhand_exports
    for name in ${(k)__farhand_before}; do
        (( $+__farhand_now[$name] )) || print -r -- "unset $name"
    done
    for name in ${(k)__farhand_now:#(_|PWD|OLDPWD)}; do
        (( $+__farhand_before[$name] )) &&
            [[ $__farhand_before[$name] == "$__farhand_now[$name]" ]] ||
            print -r -- "export $name=${(qq)__farhand_now[$name]}"
    done
    [[ $PWD == "$__farhand_directory" ]] || print -r -- "builtin cd -- ${(qq)PWD}"
}
typeset -A __farhand_now __farhand_before
() {
    emulate -L zsh; __farhand_exports
    __farhand_before=("${(@kv)__farhand_now}") __farhand_directory=$PWD
}
eval "$1" '"${@:2}"' 9>&-
__farhand_status=$?
__farhand_report >&9
exit $__farhand_status
"""
_BRIDGE = """
export -n {names}
__farhand_zsh() {{
    local changes status=0
    {{ changes=$(export {names}; exec {zsh} -f -c {script} zsh "$@" 9>&1 >&8 8>&-); }} 8>&1 ||
        status=$?
    eval "$changes"
    return $status
}}
"""


def command_names(command: str) -> set[str]:
    """The words that may be run as commands. Too many cost a little time, and do no harm."""
    names = set()
    # A backslash at the end of a line joins it to the next, except in a comment.
    for line in {*command.split("\n"), *command.replace("\\\n", "").split("\n")}:
        # Only a full parser could tell where `A="$B"/c` or `> $(d)` ends, so any later word counts.
        unsure = False
        for part in _SEPARATORS.split(line):
            for word in part.split():
                names.add(re.split("[<>]", word.lstrip("\\"))[0])
                unsure = unsure or bool(_ASSIGNMENT_OR_REDIRECTION.match(word))
                if not (unsure or _BEFORE_A_NAME.match(word)):
                    break
    return names


def loader(login: Surroundings, names: set[str], env: dict[str, str]) -> str:
    """The bash to run ahead of a command that has these names. It adds what it needs to `env`."""
    used, sources = names & login.functions, bool(names & _SOURCING and login.functions)
    if not (login.definitions and (used or sources)):
        return ""
    if len(login.definitions) > _MAX_CHARACTERS:
        if not used:
            return ""
        raise FarhandError(
            "too_large",
            f"{min(used)} is a function of {login.shell}, whose definitions are too large to pass "
            f"on; run the command with `{login.shell} -ic`",
        )
    starts = range(0, len(login.definitions), _PIECE_CHARACTERS)
    pieces = {f"FARHAND_DEFS_{i}": login.definitions[i : i + _PIECE_CHARACTERS] for i in starts}
    env.update(pieces)
    variables, text = " ".join(pieces), "".join(f"${name}" for name in pieces)
    load = f'eval "unset {variables}; {text}" 2>/dev/null; '
    if dialect_of(login.shell) == "bash":
        return load
    script = shlex.quote(f"unalias -a; {load}{_CALL_IN_ZSH}")
    # `enable` succeeds for bash's builtins, which zsh's imitations, such as compgen, must not hide.
    stubs = [
        f'enable {name} 2>/dev/null || function {name} {{ __farhand_zsh {name} "$@"; }}; '
        for name in sorted(login.functions if sources else used)
        if re.fullmatch(r"[\w.:+][\w.:+-]*", name)
    ]
    bridge = _BRIDGE.format(names=variables, zsh=shlex.quote(login.shell), script=script)
    env["FARHAND_BRIDGE"] = "".join([bridge, *stubs])
    return 'eval "unset FARHAND_BRIDGE; $FARHAND_BRIDGE"; '
