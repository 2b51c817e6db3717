"""Recognise, by content, the images that a model can be shown."""

from __future__ import annotations

SNIFF_BYTES = 4100

_PNG_START = b"\x89PNG\r\n\x1a\n\x00\x00\x00\x0dIHDR"
_PNG_FIRST_CHUNK = 8
_PNG_CHUNK_OVERHEAD = 12  # length, type and checksum
_BMP_FILE_HEADER_BYTES = 14


def image_type(head: bytes) -> str | None:
    """The MIME type of a file that starts with `head`, or None if it should be read as text."""
    head = head[:SNIFF_BYTES]
    if head.startswith(b"\xff\xd8\xff"):
        return None if head[3:4] == b"\xf7" else "image/jpeg"  # F7 is JPEG-LS, another format
    if head.startswith(_PNG_START):
        return None if _is_animated_png(head) else "image/png"
    if head.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        return "image/webp"
    if head.startswith(b"BM") and _is_bmp(head):
        return "image/bmp"
    return None


def _is_animated_png(head: bytes) -> bool:
    chunk = _PNG_FIRST_CHUNK
    while chunk + 8 <= len(head):
        kind = head[chunk + 4 : chunk + 8]
        if kind in (b"acTL", b"IDAT"):
            return kind == b"acTL"
        chunk += _PNG_CHUNK_OVERHEAD + int.from_bytes(head[chunk : chunk + 4], "big")
    return False


def _is_bmp(head: bytes) -> bool:
    """Plenty of text starts with "BM", so the header's numbers must make sense too."""

    def number(offset: int, size: int) -> int:
        return int.from_bytes(head[offset : offset + size], "little")

    file_size, pixels_at, header_size = number(2, 4), number(10, 4), number(14, 4)
    if header_size != 12 and not 40 <= header_size <= 124:
        return False
    planes_at = 22 if header_size == 12 else 26
    return (
        len(head) >= planes_at + 4
        and pixels_at >= _BMP_FILE_HEADER_BYTES + header_size
        and (file_size == 0 or pixels_at < file_size)
        and number(planes_at, 2) == 1
        and number(planes_at + 2, 2) in (1, 4, 8, 16, 24, 32)
    )
