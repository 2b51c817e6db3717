"""Following a command from step to step, to tell which paths it would use, and how."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping

from farhand.worker.contract.shell_syntax import ENTER, LEAVE, PLAIN, Script, SimpleCommand

from .expansion import UNKNOWN, expand, has_wildcard, quote, unquote
from .programs import (
    ASSIGNMENT,
    INTERPRETERS,
    INTERPRETS,
    READS,
    REMOVES,
    RUNS,
    SHELLS,
    SWEEPS,
    WRITES,
    Use,
    uses_of,
    without_prefixes,
)

_MAX_WORDS = 2000
_MAX_NESTING = 4  # of `sh -c` and the like
_MAX_PATH_CHARACTERS = 1024
_STRING = re.compile(r"""(?<=['"])[^'"\n]{1,300}(?=['"])""")
_DECLARATIONS = ("export", "local", "readonly", "declare")


class _Shell:
    """What a subshell inherits, and cannot change for its parent."""

    def __init__(self, variables: dict[str, list[str]], cwd: str) -> None:
        self.variables = variables
        self.cwd = cwd
        self.lost = False  # after `cd "$somewhere"`, `cwd` is only the last that was known
        self.pushed: tuple[str, ...] = ()

    def copy(self) -> _Shell:
        other = _Shell(dict(self.variables), self.cwd)
        other.lost, other.pushed = self.lost, self.pushed
        return other


class CommandUses:
    """The paths in `uses` are absolute, and keep their wildcards as `expansion` has them."""

    def __init__(
        self, command: str, cwd: str, env: Mapping[str, str], is_directory: Callable[[str], bool]
    ) -> None:
        self.uses: dict[Use, None] = {}
        self.complete = True  # whether the whole command was understood
        self._is_directory = is_directory
        self._words_left = _MAX_WORDS
        self._named: set[str] = set()  # each may be a directory by the time that it is entered
        variables = {name: [quote(value)] for name, value in env.items() if name in command}
        variables.update(HOME=[quote(env["HOME"])], PWD=[quote(cwd)])
        variables[f"~{env.get('USER') or os.path.basename(env['HOME'])}"] = variables["HOME"]
        self._follow(command, _Shell(variables, quote(cwd)), 0)

    def _follow(self, text: str, shell: _Shell, nesting: int) -> None:
        if nesting > _MAX_NESTING or self._words_left <= 0:
            self.complete = False
            return
        script, shells = Script(text.replace("\0", UNKNOWN)), [shell]
        self.complete = self.complete and script.complete
        piped: list[str] = []
        for step in script.steps:
            self._words_left -= 1
            if self._words_left <= 0:
                break
            if isinstance(step, SimpleCommand):
                piped = self._run(step, shells[-1], piped, nesting)
                if step.separator == ")":  # what a substitution prints is often a path
                    self._add_all(READS, piped, shells[-1])
                if step.separator != "|":
                    piped = []
            elif step == ENTER:
                shells.append(shells[-1].copy())
            elif step == LEAVE:
                shells.pop()
        self.complete = self.complete and self._words_left > 0

    def _run(self, step: SimpleCommand, shell: _Shell, piped: list[str], nesting: int) -> list[str]:
        """`piped` are the words that the step before printed. Returns those that this one does."""
        words: list[str] = []
        for pieces in step.words:
            if len(words) < self._words_left:
                words += expand(pieces, shell.variables)
        self._words_left -= len(words) + len(step.redirections)
        prefixes, rest = without_prefixes(words)
        path, *arguments = rest or [""]
        program = unquote(path).rpartition("/")[2]
        inputs = [] if program == "[[" else self._redirect(step, shell, nesting)
        fed = piped if "xargs" in prefixes else []
        place = arguments.index("{}") if "{}" in arguments else len(arguments)
        arguments[place : place + bool(fed)] = fed
        self._add_all(READS, [word for word in (*prefixes, path) if "/" in word], shell)
        if not program or program in _DECLARATIONS:
            for word in filter(ASSIGNMENT.match, prefixes + arguments):
                name, _, value = word.partition("=")
                shell.variables[name] = [value]
        elif program == "for" and arguments:
            shell.variables[arguments[0]] = arguments[2:] or [UNKNOWN]
        elif program in ("cd", "pushd", "popd"):
            self._change_directory(program, arguments, step.separator, shell)
        else:
            uses = list(uses_of(program, arguments))
            if SHELLS.fullmatch(program) or INTERPRETERS.fullmatch(program):
                kind = RUNS if SHELLS.fullmatch(program) else INTERPRETS
                uses += [Use(kind, text) for text in (*inputs, " ".join(piped)) if text]
            for use in uses:
                # What `find DIR` feeds to `xargs rm` is beneath DIR, and seldom all of it.
                partly = use.kind == REMOVES and use.word in fed
                self._apply(Use(SWEEPS, use.word) if partly else use, shell, nesting)
            self._named.update(os.path.basename(word.rstrip("/")) for word in arguments)
        if program == "find":
            return [use.word for use in uses_of(program, arguments)]
        return arguments if program in ("echo", "printf", "ls") else []

    def _redirect(self, step: SimpleCommand, shell: _Shell, nesting: int) -> list[str]:
        """Returns the texts that are given as input."""
        inputs = []
        for redirection in step.redirections[:_MAX_WORDS]:
            operator, words = redirection.operator, expand(redirection.word, shell.variables)
            if operator == "<<<":
                inputs += words
            elif operator.startswith("<<"):
                inputs.append(body := redirection.body)
                expands = all(piece.kind == PLAIN for piece in redirection.word)
                if expands and ("$(" in body or "`" in body):
                    self._follow(': "' + body.replace('"', "") + '"', shell.copy(), nesting + 1)
            elif not (operator.endswith("&") and re.fullmatch(r"\d*-?", words[0])):
                self._add_all(WRITES if ">" in operator else READS, words, shell)
        return inputs

    def _change_directory(
        self, program: str, arguments: list[str], separator: str, shell: _Shell
    ) -> None:
        operands = [word for word in arguments if word == "-" or not word.startswith("-")]
        word = (operands or shell.variables["HOME"])[0]
        if program == "popd":
            word, shell.pushed = (*shell.pushed, UNKNOWN)[0], shell.pushed[1:]
        elif word == "-":
            word = (shell.variables.get("OLDPWD") or [UNKNOWN])[0]
        self._add(Use(READS, word), shell)
        if separator in ("|", "&"):  # it runs in a subshell
            return
        if program == "pushd":
            shell.pushed = (shell.cwd, *shell.pushed)
        target = os.path.normpath(os.path.join(shell.cwd, word))
        if UNKNOWN in word or len(target) > _MAX_PATH_CHARACTERS:
            shell.lost, shell.variables["OLDPWD"] = True, [shell.cwd]
        elif (
            separator in ("&&", "||")
            or has_wildcard(target)
            or os.path.basename(target) in self._named
            or self._is_directory(unquote(target))
        ):  # otherwise `cd` fails, and what follows runs where it was
            shell.variables.update(OLDPWD=[shell.cwd], PWD=[target])
            shell.cwd, shell.lost = target, shell.lost and not word.startswith("/")

    def _apply(self, use: Use, shell: _Shell, nesting: int) -> None:
        if use.kind == RUNS:
            self._follow(unquote(use.word), shell.copy(), nesting + 1)
        elif use.kind == INTERPRETS:
            strings = _STRING.findall(unquote(use.word))
            self.complete = self.complete and len(strings) <= _MAX_WORDS
            for text in strings[:_MAX_WORDS]:
                text = shell.variables["HOME"][0] + text[1:] if text.startswith("~/") else text
                self._add(Use(READS, quote(text)), shell)
        else:
            self._add(use, shell)

    def _add_all(self, kind: str, words: list[str], shell: _Shell) -> None:
        for word in words:
            self._add(Use(kind, word), shell)

    def _add(self, use: Use, shell: _Shell) -> None:
        if len(use.word) + len(use.source) > _MAX_PATH_CHARACTERS:
            return
        words = [use.word]
        if use.kind == READS:  # a path is often part of a word, as in `if=PATH` or `@PATH`
            words += re.split(r"\0?[=:,@]", use.word)
        for word in words:
            if len(self.uses) >= 2 * _MAX_WORDS:
                self.complete = False
            elif word and not word.startswith(UNKNOWN):
                path = os.path.join(shell.cwd, word)
                if shell.lost and not word.startswith("/"):
                    self.uses[Use(READS, path, guessed=True)] = None
                else:
                    source = use.source and os.path.join(shell.cwd, use.source)
                    self.uses[Use(use.kind, path, source)] = None
