"""The loose form in which a text is sought when it has no exact match."""

from __future__ import annotations

import re
from typing import Callable, Iterator
from unicodedata import combining, normalize

from .conversion import Converted
from .lines import starts_line
from .search import Haystack

# NFKC has already turned the typographic spaces into plain ones.
_LOOKALIKES = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-"),
}
_WITH_BASE = re.compile(rb"[\x00-\x7f]?[\x80-\xff]+")  # an accent may join the letter before it
_BLANKS = b" \t\v\f"


class _Plain(Converted):
    """NFKC, with ASCII quotes and dashes. Bytes that are not UTF-8 stay as they are."""

    # Nothing combines with a following ASCII character, so a chunk ends before one if one is near.
    _chunk_tail = re.compile(rb"[\x80-\xff]{0,4096}[\x80-\xbf]{0,3}")

    def _is_unchanged(self, source: bytes) -> bool:
        return source.isascii()

    def _convert(self, chunk: bytes) -> bytes:
        return chunk if chunk.isascii() else _encode(_plain(_decode(chunk)))

    def _changed_ranges(self, chunk: bytes) -> Iterator[tuple[int, int]]:
        for run in _WITH_BASE.finditer(chunk):
            start = run.start()
            for cluster in _clusters(_decode(run.group())):
                end = start + len(_encode(cluster))
                if _plain(cluster) != cluster:
                    yield start, end
                start = end


class _Trimmed(Converted):
    """Lines lose their trailing white space."""

    _chunk_tail = re.compile(rb"[ \t\v\f]*.?", re.DOTALL)
    _changed = re.compile(rb"(?<![ \t\v\f])[ \t\v\f]+(?![^\n])")

    def _convert(self, chunk: bytes) -> bytes:
        return b"\n".join(map(bytes.rstrip, chunk.split(b"\n")))


def _decode(text: bytes) -> str:
    return text.decode("utf-8", "surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _plain(text: str) -> str:
    text = normalize("NFKC", text)
    for fancy, plain in _LOOKALIKES.items():
        if fancy in text:
            text = text.replace(fancy, plain)
    return text


def _clusters(run: str) -> list[str]:
    """Cut `run` into the smallest pieces that convert independently."""
    if _plain(run) == run:
        return [run]
    clusters = [run[0]]
    for character in run[1:]:
        last = clusters[-1]
        joins = combining(normalize("NFKD", character)[0]) or (
            normalize("NFKC", last + character)
            != normalize("NFKC", last) + normalize("NFKC", character)
        )
        if joins:
            clusters[-1] += character
        else:
            clusters.append(character)
    return clusters


class Folded:
    """`source`, whose lines end in LF, with plain characters and no trailing white space."""

    def __init__(self, source: bytes, check: Callable[[], None]) -> None:
        self._plain = _Plain(source, check)
        self._trimmed = _Trimmed(self._plain.text, check)
        self.text = self._trimmed.text
        self.haystack = Haystack(self.text, check)

    def trace(self, offset: int) -> int:
        """The source's offset for one in `text`."""
        return self._plain.trace(self._trimmed.trace(offset))

    def ranges(self, needle: Folded, bom_size: int) -> Iterator[tuple[int, int]]:
        """The ranges of the source that match `needle`, overlapping ones included."""
        if not needle.text.strip():
            return  # With its white space trimmed, it would match at every line's end.
        # Trailing space at the match's edges is replaced only if the needle has some there too.
        untrimmed = needle._plain.text
        takes_head = untrimmed[:1] != needle.text[:1]
        tail = untrimmed[len(untrimmed.rstrip(_BLANKS)) :]
        for found in self.haystack.starts(needle.text, start=bom_size):
            if takes_head and found > bom_size and not starts_line(self.text, found):
                continue  # The needle starts with a blank line, which matches only a blank line.
            stop = found + len(needle.text)
            if self.text[stop : stop + 1] in (b"", b"\n"):
                end = self._trimmed.trace(stop, after_deleted=bool(tail))
            elif self.text.startswith(tail, stop):
                end = self._trimmed.trace(stop + len(tail), after_deleted=False)
            else:
                continue  # Within a line the needle's last spaces count: "a " is not in "ab".
            start = self._trimmed.trace(found, after_deleted=not takes_head)
            if not self._plain.splits_change(start) and not self._plain.splits_change(end):
                yield self._plain.trace(start), self._plain.trace(end)
