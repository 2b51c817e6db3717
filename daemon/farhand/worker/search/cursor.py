"""Reading a pattern one character at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod

from farhand.protocol.errors import FarhandError


class Cursor(ABC):
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

    @abstractmethod
    def _error(self, reason: str) -> FarhandError: ...

    def _peek(self) -> str:
        return self._text[self._at : self._at + 1]

    def _take(self, missing: str = "") -> str:
        char = self._peek()
        if not char:
            raise self._error(missing)
        self._at += 1
        return char
