"""What write, edit and open share."""

import os

from farhand.client.cli.arguments import Arguments
from farhand.client.cli.command import Option
from farhand.client.connection import Fields

_INLINE_BYTES = 1 << 20
WRITE_OPTIONS = (
    Option("--if-version VERSION", "only if the file has this version, or is `absent`"),
    Option("--in-place", "keep the inode, as for a file that is mounted into a container"),
    Option("--encoding CODEC", "the file's encoding, such as latin-1; the text is given in UTF-8"),
)


def content_params(fd: int, *, whole: bool = False) -> tuple[Fields, int | None]:
    """Also returns `fd` if the rest of it must be streamed, which costs more round trips."""
    head = bytearray()
    while whole or len(head) < _INLINE_BYTES:
        if not (data := os.read(fd, _INLINE_BYTES)):
            return {"content": head}, None
        head += data
    return {"content": head, "input": True}, fd


def write_params(arguments: Arguments) -> Fields:
    return {
        "if_version": arguments.text("if-version"),
        "in_place": arguments.flag("in-place"),
        "encoding": arguments.text("encoding"),
    }
