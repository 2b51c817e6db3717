"""Line endings and the BOM: `edit` forgives them in what it seeks, and keeps them in the file."""

from __future__ import annotations

BOM = b"\xef\xbb\xbf"


def without_bom(text: bytes) -> bytes:
    return text[len(BOM) :] if text.startswith(BOM) else text


def to_lf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


class Endings:
    """The line endings of one file. `uniform` is the only kind that it uses, or None."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self.uniform = _uniform_ending(text)
        self._known = range(0)  # the offsets in the line last asked about
        self._ending = b"\n"

    def adapt(self, new: bytes, start: int, end: int) -> bytes:
        """`new` with the line endings of the range that it replaces."""
        ending = self._at(start)
        # In a file with LFs a lone CR is content, and stays one if the replaced text had one.
        keeps_cr = b"\r" in new and ending != b"\r" and _has_lone_cr(self._text[start:end])
        return (new.replace(b"\r\n", b"\n") if keeps_cr else to_lf(new)).replace(b"\n", ending)

    def _at(self, offset: int) -> bytes:
        """The ending of the line that holds `offset`; for an unfinished line, the one before."""
        if self.uniform:
            return self.uniform
        if offset not in self._known:  # A long line with many matches is scanned only once.
            newline = self._text.find(b"\n", offset)
            self._known = range(offset, (newline if newline >= 0 else len(self._text)) + 1)
            if newline < 0:
                newline = self._text.rfind(b"\n")
            self._ending = b"\r\n" if self._text.endswith(b"\r", 0, newline) else b"\n"
        return self._ending


def _has_lone_cr(text: bytes) -> bool:
    return text.count(b"\r") > text.count(b"\r\n")


def _uniform_ending(text: bytes) -> bytes | None:
    if b"\r" not in text:
        return b"\n"
    if b"\n" not in text:
        return b"\r"
    return b"\r\n" if text.count(b"\r") == text.count(b"\n") == text.count(b"\r\n") else None
