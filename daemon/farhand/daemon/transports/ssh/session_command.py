"""Telling a `RemoteCommand` that only sets up a terminal from one that enters somewhere else.

farhand runs its own command in place of either. For the second kind, that would have it act
outside the container, account or machine that the user means by the name. So only what is known to
stay on the host is passed over.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from itertools import groupby, pairwise

from farhand.protocol.errors import FarhandError

_SHELL = re.compile(r"(ba|da|a|z|k|mk|c|tc|fi|xon|pw)?sh|nu|elvish|\$SHELL|\$\{SHELL(:-[\w/]+)?\}")
_PREPARATIONS = {"cd", "export", "unset", "umask", "source", ".", "clear", "echo", "stty", "true"}
_PREFIX = re.compile(r"exec|(/usr/bin/)?env|\w+=.*", re.S)
_SEPARATORS = {";", "&&", "||"}
_DISCARDED_OUTPUT = re.compile(r"[12&]?>\s*(/dev/null|&[12])")
# For each multiplexer, the options that take a value, and how many operands come before a command.
_TMUX = (re.compile(r"-\w*[ceFfLnSstxy]"), 1)
_MULTIPLEXERS = {
    "tmux": _TMUX,
    "byobu": _TMUX,
    "screen": (re.compile(r"-\w*[cehpStTrRxdD]"), 0),
    "zellij": (re.compile(r"-[sl]|--session|--layout"), 2),
}
_TERMINAL_OPTIONS = {"-t", "-tt", "--tty", "--pty"}
_EXAMPLE = ["docker", "exec", "-i", "CONTAINER"]
_MAX_CHARACTERS = 2000  # which also bounds how deeply commands can nest


def stays_on_host(command: str) -> bool:
    if len(command) > _MAX_CHARACTERS:
        return False
    try:
        commands = _simple_commands(command)
        # A script that is sourced last is the session itself, and may lead anywhere.
        ends_in_script = bool(commands) and commands[-1][0] in ("source", ".")
        return not ends_in_script and all(map(_stays, commands))
    except (ValueError, RecursionError):
        return False


def _simple_commands(command: str) -> list[list[str]]:
    """Raises ValueError for any syntax but a list of plain commands."""
    text = _DISCARDED_OUTPUT.sub("", command)
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words = list(lexer)
    if any(word not in _SEPARATORS and re.fullmatch(r"[();<>|&]+", word) for word in words):
        raise ValueError("it has a pipe, a subshell or a redirection")
    groups = groupby(words, _SEPARATORS.__contains__)
    return [list(group) for is_separator, group in groups if not is_separator]


def _stays(words: list[str]) -> bool:
    while words and _PREFIX.fullmatch(words[0]):
        words = words[1:]
    if not words or words[0] in _PREPARATIONS:
        return True
    if _is_shell(words[0]):
        operands = [word for word in words[1:] if not word.startswith("-")]
        runs_text = any(re.fullmatch(r"-[a-z]*c", word) for word in words[1:])
        return not operands or (runs_text and stays_on_host(operands[0]))
    if words[1:2] == ["-c"]:  # before its subcommand, this has tmux run the text itself
        return False
    if multiplexer := _MULTIPLEXERS.get(posixpath.basename(words[0])):
        takes_value, own_operands = multiplexer
        return stays_on_host(" ".join(list(_operands(words, takes_value))[own_operands:]))
    return False


def _is_shell(word: str) -> bool:
    return any(_SHELL.fullmatch(name) for name in (word, posixpath.basename(word)))


def _operands(words: list[str], takes_value: re.Pattern[str]) -> Iterator[str]:
    for previous, word in pairwise(words):
        if not word.startswith("-") and not takes_value.fullmatch(previous):
            yield word


def refusal(name: str, command: str) -> FarhandError:
    """`command` is empty if ssh did not show it."""
    return FarhandError(
        "config",
        "its ssh config has a RemoteCommand that may enter somewhere else, and farhand would act "
        "outside that place. To work inside it, put lines like these in config.toml:\n"
        f"  [hosts.{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else json.dumps(name)}]\n"
        '  via = "OUTER"\n'
        f"  enter = {json.dumps(_entering_words(command), ensure_ascii=False)}\n"
        "OUTER is a name for the same machine that has no such RemoteCommand. farhand appends its "
        "own command to `enter`, which must pass on standard input and open no terminal",
    )


def _entering_words(command: str) -> list[str]:
    """A first guess at `enter`: the command without its final shell and its terminal."""
    try:
        [words] = _simple_commands(command[:_MAX_CHARACTERS])
    except ValueError:
        return _EXAMPLE
    shells = [position for position, word in enumerate(words) if _is_shell(word)]
    if not shells or not shells[0]:
        return _EXAMPLE
    kept = [word for word in words[: shells[0]] if word not in _TERMINAL_OPTIONS]
    return ["-i" if word in ("-it", "-ti") else word for word in kept[kept[:1] == ["exec"] :]]
