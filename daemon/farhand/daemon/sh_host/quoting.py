"""Any bytes as words of a shell command."""

import errno
import os
from typing import NamedTuple


class Variable(NamedTuple):
    """A word that an earlier request in the same chain leaves in the shell."""

    name: str


Word = str | bytes | int | Variable

# Even if every byte is escaped, a piece fits in one argument where printf is not a builtin.
_PIECE_BYTES = 16 << 10
# The backslash goes first. Some versions of bash lose 0x01 and 0x7f, which it uses internally.
_ESCAPED = b"\\%'\x00\x01\x7f"


def quote(word: Word) -> bytes:
    if isinstance(word, int):
        return b"%d" % word
    if isinstance(word, Variable):
        return b'"$%s"' % word.name.encode()
    raw = os.fsencode(word)
    if b"\0" in raw:
        raise ValueError("embedded null byte")
    return b"'" + raw.replace(b"'", b"'\\''") + b"'"


def join(*words: Word) -> bytes:
    return b" ".join(map(quote, words))


def absolute(path: str) -> str:
    """Anything else could be taken for an option."""
    if not path.startswith("/"):
        raise OSError(errno.EINVAL, "Not an absolute path", path)
    return path


def printf_formats(data: bytes) -> list[bytes]:
    """Formats for which printf prints `data`, one after the other."""
    return [_format(data[at : at + _PIECE_BYTES]) for at in range(0, len(data), _PIECE_BYTES)]


def _format(piece: bytes) -> bytes:
    for byte in _ESCAPED:
        piece = piece.replace(bytes([byte]), b"\\%03o" % byte)
    return b"\\055" + piece[1:] if piece.startswith(b"-") else piece
