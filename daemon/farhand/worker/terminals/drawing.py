"""Keeping enough of a terminal's output to draw its screen again, however much has been printed.

A host has no terminal emulator. So this keeps the output since the screen was last cleared or
scrolled away, and the modes that are set. Where a program goes on drawing in place beyond what can
be kept, its first frame and its latest changes are kept, and the program is asked to repaint.
"""

from __future__ import annotations

import re

CLEAR = b"\x1b[m\x1b[r\x1b[H\x1b[2J"
_ENTER_ALTERNATE, _LEAVE_ALTERNATE = b"\x1b[?1049h", b"\x1b[?1049l"
_STEP_BYTES = 16 << 10
_MAX_DRAWING_BYTES = 256 << 10
_MAX_UNFINISHED_BYTES = 64

_ALTERNATE_MODES = {b"47", b"1047", b"1049"}
# Cursor keys, wrapping, the cursor's visibility, the mouse, focus and bracketed paste.
_KEPT_MODES = {b"1", b"7", b"25", b"1000", b"1002", b"1003", b"1004", b"1006", b"2004"}
_MODE = re.compile(rb"\x1b(?:\[\?([0-9;]+)([hl])|[=>c])")
_REGION = re.compile(rb"\x1b\[(?:([0-9]{0,5});([0-9]{1,5}))?r")
_CLEARS = re.compile(rb"\x1b(?:\[2J|\[H\x1b\[0?J|c)")
_PLACES_CURSOR = re.compile(rb"\x1b\[[0-9;]*[Hfd]")
_MOVES_UP = re.compile(rb"\x1b(?:\[[0-9;]*[AFHfdru]|[M8])")
_UNFINISHED = re.compile(
    rb"(?:\x1b(?:\[[0-?]*)?[ -/]*|[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z"
)
# What makes a terminal type an answer, or touch the clipboard.
QUESTION = re.compile(
    rb"\x1b(?:\[(?:\??[56]n|[>=]?0?c|>0?q|\?u|\??[0-9]+\$p|1[3-9]t|2[01]t)"
    rb"|\](?:[0-9;]+\?|52;[^\x07\x1b]*)(?:\x07|\x1b\\)|P[+$]q[^\x1b]*\x1b\\)"
)


def whole_length(output: bytes) -> int:
    """The length up to an escape sequence or a character whose end has not come yet."""
    unfinished = _UNFINISHED.search(output, max(0, len(output) - _MAX_UNFINISHED_BYTES))
    return unfinished.start() if unfinished else len(output)


class _Drawing:
    """Of the usual screen, or of the alternate one."""

    def __init__(self) -> None:
        self.damaged = False
        self._opening = b""
        self._steps: list[bytes] = []
        self._recent = b""
        self._region = b""  # the sequence that confined scrolling before `_recent`, if any

    def add(self, output: bytes, rows: int, columns: int) -> None:
        self._recent += output
        if len(self._recent) < _STEP_BYTES:
            if self.damaged and _CLEARS.search(output):
                self._start_again()
            return
        step = self._recent
        if _CLEARS.search(step) or (not self._region and _scrolls_away(step, rows, columns)):
            self._start_again()
        for found in _REGION.finditer(step):
            is_whole = int(found[1] or 1) <= 1 and int(found[2] or rows) >= rows
            self._region = b"" if is_whole else found[0]
        self._steps.append(step)
        self._recent = b""
        if sum(map(len, self._steps)) > _MAX_DRAWING_BYTES:
            self._opening = self._opening or b"".join(self._steps[:2])
            # Text before the first placing of the cursor belongs somewhere that is now unknown.
            placed = _PLACES_CURSOR.search(step)
            start = placed.start() if placed else step.find(b"\r")
            self._steps, self.damaged = [step[max(0, start) :]], True

    def _start_again(self) -> None:
        self._opening, self.damaged = b"", False
        self._steps = [self._region] if self._region else []

    def places_cursor(self) -> bool:
        return bool(_PLACES_CURSOR.search(b"".join([*self._steps[-1:], self._recent])))

    def output(self) -> bytes:
        return QUESTION.sub(b"", b"".join([self._opening, *self._steps, self._recent]))


def _scrolls_away(output: bytes, rows: int, columns: int) -> bool:
    """Whether this pushes all that was on the screen off it, wherever the cursor was."""
    lines = output.count(b"\n")
    if b"\x1b" not in output and output.count(b"\r") <= lines:
        lines = max(lines, len(output) // columns)
    return lines >= 2 * rows and not _MOVES_UP.search(output)


class Screens:
    """It must be given output that ends with a whole character or escape sequence."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self.current = self._usual = _Drawing()
        self._modes: dict[bytes, bytes] = {}  # the latest sequence about each

    @property
    def is_alternate(self) -> bool:
        return self.current is not self._usual

    @property
    def wants_application_keys(self) -> bool:
        return self._modes.get(b"1", b"").endswith(b"h")

    def add(self, output: bytes) -> None:
        start = 0
        for found in _MODE.finditer(output):
            numbers = set((found[1] or b"").split(b";"))
            if found[0] == b"\x1bc":
                self._modes.clear()
                self.current, start = self._usual, found.start()
            elif not found[1]:
                self._modes[b"keypad"] = found[0]
            for number in numbers & _KEPT_MODES:
                self._modes[number] = b"\x1b[?" + number + found[2]
            if numbers & _ALTERNATE_MODES:
                self.current.add(output[start : found.start()], *self.size)
                self.current = _Drawing() if found[2] == b"h" else self._usual
                start = found.end()
        self.current.add(output[start:], *self.size)

    def repaint(self) -> bytes:
        """For a terminal that is on the right screen already."""
        return CLEAR + self.current.output() + b"".join(self._modes.values())

    def replay(self) -> bytes:
        """For a terminal in any state."""
        beneath = CLEAR + self._usual.output() + _ENTER_ALTERNATE if self.is_alternate else b""
        return _LEAVE_ALTERNATE + beneath + self.repaint()
