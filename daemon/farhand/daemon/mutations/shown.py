"""How much of one version of a file a client has been shown, and in what form."""

import sys
from dataclasses import dataclass

from farhand.protocol import requests, results

Place = tuple[int, int]  # a line and a column, from 1
_START, _END = (1, 1), (sys.maxsize, 1)
_MAX_SPANS = 200  # Those further on are forgotten, and would have to be read again.


@dataclass(frozen=True)
class Shown:
    spans: tuple[tuple[Place, Place], ...] = ()  # in order, with gaps between them
    encoding: str | None = None  # None for UTF-8 and for exact bytes
    undecodable: bool = False  # whether some bytes were shown as U+FFFD

    @property
    def first_gap(self) -> Place | None:
        """Where to read on, or None if all was shown."""
        reached = self.spans[0][1] if self.spans and self.spans[0][0] == _START else _START
        return None if reached == _END else reached

    def followed_by(self, later: "Shown") -> "Shown":
        if later.first_gap is None or later.encoding != self.encoding:
            return later
        spans: list[tuple[Place, Place]] = []
        for start, end in sorted(self.spans + later.spans):
            if spans and start <= spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((start, end))
        undecodable = self.undecodable or later.undecodable
        return Shown(tuple(spans[:_MAX_SPANS]), self.encoding, undecodable)


WHOLE = Shown(((_START, _END),))


def shown_by(request: requests.Read, result: results.ReadResult) -> Shown:
    if "image" in result:
        return WHOLE
    encoding, undecodable = result.get("encoding", "")[:100] or None, "undecodable" in result
    line = result.get("first_line", max(1, request.offset))
    if "next_column" in result:
        end = line, result["next_column"]
    else:
        end = (result["next_offset"] or _END[0], 1)
    # Lines that are counted from the end cannot be lined up with the others.
    placed = "binary" not in result and _START <= (line, 1) <= end <= _END and end[1] < _END[0]
    return Shown((((line, request.column), end),) if placed else (), encoding, undecodable)
