"""The loose form in which a text is sought when it has no exact match."""

from __future__ import annotations

import re
from unicodedata import combining, normalize

from .search import Haystack
from .views import CHUNK_BYTES, LfView, TrimmedView, View

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator

    from .views import Change

# NFKC has already turned the typographic spaces into plain ones.
_LOOKALIKES = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-"),
}
_ASCII = re.compile(rb"[\x00-\x7f]")
_NOT_CONTINUATION = re.compile(rb"[^\x80-\xbf]")
_WITH_BASE = re.compile(rb"[\x00-\x7f]?[\x80-\xff]+")  # an accent may join the letter before it
_BLANKS = b" \t\v\f"


class PlainView(View):
    """NFKC, with ASCII quotes and dashes. Bytes that are not UTF-8 stay as they are."""

    def _leaves_alone(self, source: bytes) -> bool:
        return source.isascii()

    def _cut(self, earliest: int) -> int:
        # Nothing combines with a following ASCII character. Failing one, keep characters whole.
        latest = earliest + CHUNK_BYTES
        match = _ASCII.search(self._source, earliest, latest) or _NOT_CONTINUATION.search(
            self._source, latest, latest + 4
        )
        return match.start() if match else min(latest + 4, len(self._source))

    def _convert(self, chunk: bytes) -> bytes:
        return chunk if chunk.isascii() else _encode(_plain(_decode(chunk)))

    def _changes(self, chunk: bytes) -> Iterator[Change]:
        for run in _WITH_BASE.finditer(chunk):
            start = run.start()
            for cluster in _clusters(_decode(run.group())):
                end, plain = start + len(_encode(cluster)), _plain(cluster)
                if plain != cluster:
                    yield start, end, len(_encode(plain))
                start = end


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
    """A text with LF endings, plain characters and no trailing white space."""

    def __init__(self, source: bytes, check: Callable[[], None]) -> None:
        self._check = check
        self._lf = LfView(source, check)
        self._plain = PlainView(self._lf.text, check)
        self._trimmed = TrimmedView(self._plain.text, check)
        self.text = self._trimmed.text
        self.haystack = Haystack(self.text, check)

    def trace(self, offset: int, *, after_trimmed: bool = True) -> int | None:
        """The source's offset for one in `text`; None inside what one character became."""
        traced = self._trimmed.trace(offset, late=after_trimmed)
        for view in (self._plain, self._lf):
            if traced is not None:
                traced = view.trace(traced, late=True)
        return traced

    def ranges(self, needle: Folded, bom_size: int) -> Iterator[tuple[int, int]]:
        """The ranges of the source that match `needle`, overlapping ones included."""
        if not needle.text.strip():
            return  # With its white space trimmed, it would match at every line's end.
        # Trailing space at the match's edges is replaced only if the needle has some there too.
        untrimmed = needle._plain.text
        takes_head = untrimmed[:1] != needle.text[:1]
        tail = untrimmed[len(untrimmed.rstrip(_BLANKS)) :]
        for found in self.haystack.starts(needle.text, start=bom_size):
            self._check()
            stop = found + len(needle.text)
            if self.text[stop : stop + 1] in (b"", b"\n"):
                end = self.trace(stop, after_trimmed=bool(tail))
            elif self.text.startswith(tail, stop):
                end = self.trace(stop + len(tail), after_trimmed=False)
            else:
                continue  # Within a line the needle's last spaces count: "a " is not in "ab".
            start = self.trace(found, after_trimmed=not takes_head)
            if start is not None and end is not None:
                yield start, end
