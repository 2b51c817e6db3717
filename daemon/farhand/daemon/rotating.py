"""A private log file of bounded size."""

import os
from contextlib import suppress
from itertools import pairwise

_PART_BYTES = 8 << 20
_PARTS = 5


class RotatingFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self._fd: int | None = None

    def parts(self) -> list[str]:
        """Oldest first. Not all need exist."""
        return [f"{self.path}.{number}" for number in range(_PARTS - 1, 0, -1)] + [self.path]

    def append(self, line: bytes) -> None:
        if self._fd is not None:
            status = os.fstat(self._fd)
            if status.st_size >= _PART_BYTES or not status.st_nlink:
                self._rotate()
        if self._fd is None:
            os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
            self._fd = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        while line:  # a disk that fills takes a part, and gives its reason only for the rest
            line = line[os.write(self._fd, line) :]

    def _rotate(self) -> None:
        assert self._fd is not None
        os.close(self._fd)
        self._fd = None
        if os.path.exists(self.path) and os.path.getsize(self.path) >= _PART_BYTES:
            for older, newer in pairwise(self.parts()):
                with suppress(FileNotFoundError):
                    os.rename(newer, older)
