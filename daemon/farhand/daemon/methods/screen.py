"""Rendering a terminal's output as the text on its screen. The output is a host's, so untrusted.

pyte does the emulation. It is given one sequence at a time, and only those that move or change
text, since it misreads or raises on many that today's programs send.
"""

import re
import time
import unicodedata
from typing import NamedTuple

import pyte
import trio

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.terminal import ESCAPE_SEQUENCE

_MAX_CELLS = 200_000
_MAX_SECONDS = 5  # of the processor's time, for one screen
_TURN_SECONDS = 0.002  # after which the daemon's other tasks have theirs
_MAX_CELL_CHARACTERS = 16
_TOKEN = re.compile(rf"(?P<text>[^\x00-\x1f\x7f-\x9f]{{1,256}})|{ESCAPE_SEQUENCE}|.", re.S)
_PASSED_ON = re.compile(
    r"[\b-\x0f]|\x1b(?:[DHMc]|[()][0B]"
    r"|\[(?:[0-9]{0,5}[@A-GLMPXadeg]|[0-2]?[JK]|[0-9]{0,5}(?:;[0-9]{0,5})?[Hfr]|(?:4|\?7)[hl]))"
)


class Rendering(NamedTuple):
    text: str
    cursor: tuple[int, int]  # its row and column, from 1


class _Screen(pyte.Screen):
    """Adds what pyte lacks of the sequences that xterm's terminfo entry names."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__(columns, rows)
        self._last_drawn = " "
        self._saved = 0, 0

    def draw(self, data: str) -> None:
        self._last_drawn = data[-1]
        if data.isascii():
            return super().draw(data)
        # pyte drops the rest of a text after some characters, and splits wide ones at the margin.
        for character in data:
            if unicodedata.east_asian_width(character) in "WF":
                self.cursor.x += self.cursor.x == self.columns - 1
            before = self.buffer[self.cursor.y][self.cursor.x - 1].data
            if len(before) < _MAX_CELL_CHARACTERS or not unicodedata.combining(character):
                super().draw(character)

    def extra(self, sequence: str, letter: str | None, parameters: str | None) -> None:
        is_number = parameters is not None and (parameters or "0").isdecimal()
        count = int((parameters or "0")[:5]) or 1 if is_number else 0
        if sequence in ("\x1b7", "\x1b[s"):
            self._saved = self.cursor.x, self.cursor.y
        elif sequence in ("\x1b8", "\x1b[u"):
            self.cursor.x, self.cursor.y = self._saved
        elif sequence == "\x1bE":
            self.carriage_return()
            self.linefeed()
        elif count and letter == "b":
            self.draw(self._last_drawn * min(count, self.columns))
        elif count and letter == "Z":
            self.cursor.x = max(0, ((self.cursor.x + 7) // 8 - count) * 8)
        elif count and letter in ("S", "T"):
            cursor = self.cursor.x, self.cursor.y
            self.cursor.y = self.margins.top if self.margins else 0
            (self.delete_lines if letter == "S" else self.insert_lines)(count)
            self.cursor.x, self.cursor.y = cursor

    def delete_lines(self, count: int | None = None) -> None:
        for row in range(self.lines):
            self.buffer[row]  # pyte leaves a row in place if the one that replaces it is not stored
        super().delete_lines(count)

    def text(self) -> str:
        rows = (self.buffer[y] for y in range(self.lines))
        lines = ("".join(row[x].data for x in range(self.columns)).rstrip() for row in rows)
        return "\n".join(lines).rstrip("\n")


async def render_screen(drawing: bytes, size: tuple[int, int]) -> Rendering:
    rows, columns = size
    if rows * columns > _MAX_CELLS:
        raise FarhandError("too_large", f"a screen of over {_MAX_CELLS:,} cells is not rendered")
    screen = _Screen(rows, columns)
    stream = pyte.Stream(screen)
    stream.use_utf8 = False  # the text is decoded already, and this turns on line drawing
    spent, turn_began = 0.0, time.thread_time()
    for token in _TOKEN.finditer(drawing.decode(errors="replace")):
        if token["text"]:
            screen.draw(token[0])
        elif _PASSED_ON.fullmatch(token[0]):
            stream.feed(token[0])
        else:
            screen.extra(token[0], token["final"], token["parameters"])
        if (turn := time.thread_time() - turn_began) > _TURN_SECONDS:
            if (spent := spent + turn) > _MAX_SECONDS:
                raise FarhandError("too_large", "the terminal's output takes too long to render")
            await trio.lowlevel.checkpoint()
            turn_began = time.thread_time()
    cursor = screen.cursor.y + 1, min(screen.cursor.x + 1, columns)
    return Rendering(screen.text(), cursor)
