"""Splitting shell text into simple commands, for the policy's check and for the record.

It takes any text, in one pass and without recursion. Keywords such as `if` are left as words.
"""

from __future__ import annotations

import re
from typing import NamedTuple

PLAIN, QUOTED, VARIABLE = "plain", "quoted", "variable"
ENTER, LEAVE = "enter", "leave"  # the two ends of a subshell or a command substitution

_MAX_TOKENS = 20_000
_EXPANSIONS = r"""
    (?P<continuation>\\\n)
  | (?P<arithmetic>\$\(\((?:[^()]|\([^()]*\)){0,500}\)\))
  | (?P<pwd>\$\(pwd(?:\ -[LP])?\)|`pwd`)
  | (?P<substitution>\$\()
  | (?P<backtick>`)
  | (?P<variable>\$(?:[A-Za-z_]\w*|\{[^{}\n]{0,200}\}|[\d@*\#?$!-]))
"""
_OUTSIDE_QUOTES = re.compile(
    _EXPANSIONS
    + r"""
  | (?P<space>[ \t]+|\(\((?:[^()]|\([^()]*\)){0,500}\)\))
  | (?P<escaped>\\.)
  | (?P<single>'[^']*'|\$'(?:\\.|[^'\\]){0,10000}')
  | (?P<unclosed>'.*)
  | (?P<double>\$?")
  | (?P<process>[<>]\()
  | (?P<redirection>&>>?|<<<|<<-?|<>|[<>]&|>[>|]?|<)
  | (?P<separator>&&|\|[|&]?|[;&\n])
  | (?P<open>\()
  | (?P<close>\))
  | (?P<plain>[^ \t\n'"\\$`<>&|;()]+|.)
""",
    re.S | re.X,
)
_INSIDE_QUOTES = re.compile(
    _EXPANSIONS + r"""| (?P<escaped>\\[$`"\\]) | (?P<double>") | (?P<quoted>[^"\\$`]+|.)""",
    re.S | re.X,
)
_VARIABLE_NAME = re.compile(r"\$\{?(\w+)(?:\Z|\}|:?[-=?])")


class Piece(NamedTuple):
    """Part of a word. A VARIABLE with no text stands for what only running the command can tell."""

    kind: str
    text: str


class Redirection:
    def __init__(self, operator: str, word: list[Piece]) -> None:
        self.operator = operator
        self.word = word
        self.body = ""  # of a here-document


class SimpleCommand:
    def __init__(self) -> None:
        self.words: list[list[Piece]] = []
        self.redirections: list[Redirection] = []
        self.separator = ""  # what follows it, such as `&&`


class _Level:
    """What is unfinished at one depth of nesting."""

    def __init__(self, closer: str) -> None:
        self.closer = closer
        self.command = SimpleCommand()
        self.word: list[Piece] = []
        self.operator = ""  # a redirection that waits for its word
        self.quote_start: int | None = None


class Script:
    """`steps` are in the order in which they would run, so a substitution precedes its command."""

    def __init__(self, text: str) -> None:
        self.steps: list[SimpleCommand | str] = []
        self.bodies: list[tuple[int, int]] = []  # where each here-document's lines start and end
        self.quotations: list[tuple[int, int]] = []
        self.end = 0  # how far the text was read
        self.complete = True  # all was read, and nothing was left open
        self._text = text
        self._levels = [_Level("")]
        self._awaiting_body: list[Redirection] = []
        for _ in range(_MAX_TOKENS):
            quoted = self._levels[-1].quote_start is not None
            token = (_INSIDE_QUOTES if quoted else _OUTSIDE_QUOTES).match(text, self.end)
            if token is None:
                break
            self.end = token.end()
            self._take(str(token.lastgroup), token[0], token.start())
        if self.end < len(text) or len(self._levels) > 1 or self._levels[0].quote_start is not None:
            self.complete = False
        while len(self._levels) > 1:
            self._leave()
        self._end_command("")

    def _take(self, kind: str, text: str, start: int) -> None:
        level = self._levels[-1]
        if kind == "plain" and text.startswith("#") and not level.word:
            self.end = self._end_of_line(start)
        elif kind in ("plain", "quoted"):
            level.word.append(Piece(PLAIN if kind == "plain" else QUOTED, text))
        elif kind in ("escaped", "unclosed"):
            level.word.append(Piece(QUOTED, text[1:]))
            self.complete = self.complete and kind == "escaped"
        elif kind == "single":
            level.word.append(Piece(QUOTED, text[text.index("'") + 1 : -1]))
            self.quotations.append((start, self.end))
        elif kind == "double":
            self._toggle_quotes(level, start)
        elif kind in ("variable", "arithmetic", "pwd"):
            name = _VARIABLE_NAME.match("$PWD" if kind == "pwd" else text)
            level.word.append(Piece(VARIABLE, name[1] if name else ""))
        elif kind != "continuation":
            self._take_operator(kind, text)

    def _take_operator(self, kind: str, text: str) -> None:
        level = self._levels[-1]
        if kind == "space":
            self._end_word()
        elif kind == "redirection":
            if (
                len(level.word) == 1
                and level.word[0].kind == PLAIN
                and level.word[0].text.isdigit()
            ):
                level.word = []  # it is the number of a descriptor
            self._end_word()
            level.operator = text
        elif text == level.closer:
            self._leave()
        elif kind in ("separator", "close"):
            self._end_command(text)
            if text == "\n":
                self._read_bodies()
        else:
            if kind == "open":
                self._end_command("")
            else:
                level.word.append(Piece(VARIABLE, ""))
            self._levels.append(_Level("`" if kind == "backtick" else ")"))
            self.steps.append(ENTER)

    def _toggle_quotes(self, level: _Level, position: int) -> None:
        if level.quote_start is None:
            level.word.append(Piece(QUOTED, ""))
            level.quote_start = position
        else:
            self.quotations.append((level.quote_start, self.end))
            level.quote_start = None

    def _leave(self) -> None:
        self._end_command(")")
        self._levels.pop()
        self.steps.append(LEAVE)

    def _end_word(self) -> None:
        level = self._levels[-1]
        if not level.word:
            return
        if level.operator:
            level.command.redirections.append(Redirection(level.operator, level.word))
            if level.operator in ("<<", "<<-"):
                self._awaiting_body.append(level.command.redirections[-1])
        else:
            level.command.words.append(level.word)
        level.word, level.operator = [], ""

    def _end_command(self, separator: str) -> None:
        self._end_word()
        level = self._levels[-1]
        if level.command.words or level.command.redirections:
            level.command.separator = separator
            self.steps.append(level.command)
        level.command, level.operator = SimpleCommand(), ""

    def _end_of_line(self, start: int) -> int:
        newline = self._text.find("\n", start)
        return len(self._text) if newline < 0 else newline

    def _read_bodies(self) -> None:
        for redirection in self._awaiting_body:
            delimiter = "".join("$" * (p.kind == VARIABLE) + p.text for p in redirection.word)
            indent = r"\t*" if redirection.operator == "<<-" else ""
            # Within `$(`, bash lets the closing bracket follow the delimiter at once.
            ending = r"(?=\)|$)" if self._levels[-1].closer == ")" else "$"
            last_line = re.compile(f"^{indent}{re.escape(delimiter[:1000])}{ending}", re.M)
            found = last_line.search(self._text, self.end)
            start, stop = self.end, found.start() if found else len(self._text)
            redirection.body = self._text[start:stop]
            self.bodies.append((start, stop))
            self.complete = self.complete and found is not None
            self.end = found.end() if found else stop
            if self._text.startswith("\n", self.end):
                self.end += 1
        self._awaiting_body = []
