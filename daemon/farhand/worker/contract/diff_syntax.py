"""What writing a diff and reading one have in common: git's names, ids and binary lines."""

from __future__ import annotations

import hashlib
import re
import string

NO_FILE = "0" * 40  # the blob id of the side that is missing
# The first character of a line of a binary patch, for each number of bytes from 1.
BINARY_LINE_SIZES = (string.ascii_uppercase + string.ascii_lowercase).encode()
QUOTED = re.compile(rb'"((?:[^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*)"')
_ESCAPED = dict(zip(b'abtnvfr"\\', b'\a\b\t\n\v\f\r"\\'))


def blob_id(content: bytes, algorithm: str = "sha1") -> str:
    digest = hashlib.new(algorithm, b"blob %d\0" % len(content))
    digest.update(content)
    return digest.hexdigest()


def quoted(path: str) -> str:
    """A file name as `patch` and `git apply` read it, which cannot forge a line of the diff."""
    if path.isprintable() and '"' not in path and "\\" not in path:
        return path
    escaped = (
        chr(byte) if 0x20 <= byte < 0x7F and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in path.encode("utf-8", "surrogateescape")
    )
    return '"' + "".join(escaped) + '"'


def unescaped(text: bytes) -> bytes:
    """The name that stood between the quotes of a match of QUOTED."""

    def byte_of(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 8) if len(match[1]) == 3 else _ESCAPED[match[1][0]]])

    return re.sub(rb"\\([0-7]{3}|.)", byte_of, text)
