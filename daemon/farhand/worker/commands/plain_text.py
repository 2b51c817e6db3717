"""Output that was meant for a terminal, as the lines of text that a person would have read.

Only what line editors and progress bars do is followed. The screen of a program that places its
cursor freely is rendered by the daemon.
"""

from __future__ import annotations

import re
from unicodedata import east_asian_width

from farhand.worker.contract.terminal import ESCAPE_SEQUENCE

_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_TOKEN = re.compile(rf"(?P<text>[^\x00-\x08\x0a-\x1f\x7f-\x9f]+)|{ESCAPE_SEQUENCE}|[\r\n\x08]")
_MAX_MOVE = 1000


def plain_text(output: bytes, columns: int | None = None) -> str:
    """`columns` is the terminal's width. Lines that wrapped there come out whole."""
    text = _COLOUR.sub("", output.decode(errors="replace")).replace("\r\n", "\n")
    if not _CONTROL.search(text):
        return text
    page = _Page(columns or len(text) * 2 + _MAX_MOVE)
    for token in _TOKEN.finditer(text):
        if token["text"]:
            page.write(token["text"])
        elif not token["final"]:
            page.control(token[0])
        elif (first := token["parameters"].partition(";")[0] or "0").isdecimal():
            page.command(token["final"], min(int(first[:5]), _MAX_MOVE))
    return page.text()


def _cells(text: str) -> list[str]:
    """A wide character takes two cells, the second of them empty."""
    if text.isascii():
        return list(text)
    return [cell for c in text for cell in ((c, "") if east_asian_width(c) in "WF" else (c,))]


class _Page:
    def __init__(self, columns: int) -> None:
        self._columns = columns
        self._rows: list[list[str]] = [[]]
        self._wrapped: set[int] = set()  # the rows whose line goes on in the next
        self._row = self._column = 0

    def text(self) -> str:
        ends = ["" if row in self._wrapped else "\n" for row in range(len(self._rows) - 1)]
        return "".join("".join(cells) + end for cells, end in zip(self._rows, [*ends, ""]))

    def write(self, text: str) -> None:
        cells, written = _cells(text), 0
        while written < len(cells):
            if self._column >= self._columns:
                self._wrapped.add(self._row)
                self._move(self._row + 1, 0)
            row, column = self._rows[self._row], self._column
            piece = cells[written : written + self._columns - column]
            row += " " * (column - len(row))
            row[column : column + len(piece)] = piece
            self._column += len(piece)
            written += len(piece)

    def _move(self, row: int, column: int) -> None:
        self._row = max(0, min(row, len(self._rows)))
        self._column = max(0, min(column, self._columns - 1))
        if self._row == len(self._rows):
            self._rows.append([])

    def control(self, character: str) -> None:
        if character == "\n":
            self._wrapped.discard(self._row)
            self._move(self._row + 1, 0)
        elif character == "\r":
            self._column = 0
        elif character == "\b":
            self._move(self._row, self._column - 1)

    def command(self, letter: str, number: int) -> None:
        row, column, count = self._row, self._column, number or 1
        cells = self._rows[row]
        if letter in "AF":
            self._move(row - count, column if letter == "A" else 0)
        elif letter in "BE":
            self._move(row + count, column if letter == "B" else 0)
        elif letter in "CD":
            self._move(row, column + (count if letter == "C" else -count))
        elif letter == "G":
            self._move(row, count - 1)
        elif letter in "Hfd":
            # Where this is on the screen is unknown, so what follows gets a line of its own.
            self._move(len(self._rows) - (not self._rows[-1]), 0)
        elif letter == "K" and number == 1:
            cells[:column] = " " * min(column, len(cells))
        elif letter == "K":
            del cells[0 if number else column :]
        elif letter == "J" and not number:
            del cells[column:], self._rows[row + 1 :]
            self._wrapped.discard(row)
        elif letter == "P":
            del cells[column : column + count]
        elif letter == "@" and column < len(cells):
            cells[column:column] = " " * count
            del cells[self._columns :]
