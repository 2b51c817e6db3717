"""Shortening pages, so that they still fit a model's result with line numbers or side by side."""

from itertools import accumulate, islice, takewhile

from farhand.daemon.requests.numbered_text import numbered
from farhand.protocol.results import ReadResult
from farhand.worker.contract.limits import MAX_LINES
from farhand.worker.contract.shown_size import MAX_SHOWN_SIZE, fitting_start, shown_size

HEADING_SIZE = 500  # the most that is said about one file of several
_HEADING_LINES = 2
_NUMBER_SIZE = 30  # A page of one long line is not cut again for the sake of its number.


def fitted(
    page: ReadResult, room: int = MAX_SHOWN_SIZE + _NUMBER_SIZE, most_lines: int = MAX_LINES
) -> ReadResult:
    """As much of the page as takes up `room` at most, once its lines are numbered."""
    if _size(page) <= room and page.get("lines", 0) <= most_lines:
        return page
    text, first = page.get("text", ""), page.get("first_line", 1)
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")]
    sizes = accumulate(
        shown_size(numbered(line, number)) for number, line in enumerate(lines[:-1], first)
    )
    count = sum(1 for _ in takewhile(lambda size: size <= room, islice(sizes, most_lines)))
    cut: ReadResult = {**page, "truncated": True, "truncated_by": "bytes", "lines": count}
    if len(lines) > 1:
        cut["next_offset"] = first + max(count, 1)
    cut["text"] = "".join(lines[:count])
    if not count:
        cut["text"] = fitting_start(lines[0][:-1], room - _NUMBER_SIZE)
        cut["next_column"] = 1 + len(cut["text"])
        cut.setdefault("long_line_bytes", len(lines[0].encode(errors="replace")) - 1)
    return cut


def fitted_together(pages: list[ReadResult], headings: int) -> list[ReadResult]:
    """Small pages stay whole, and the others get equal shares of what those leave."""
    room, lines = MAX_SHOWN_SIZE - headings * HEADING_SIZE, MAX_LINES - headings * _HEADING_LINES
    needs = [max(_size(page) / room, page.get("lines", 0) / lines) for page in pages]
    left = 1.0
    for served, need in enumerate(sorted(needs)):
        if need > (share := left / (len(needs) - served)):
            return [fitted(page, int(share * room), int(share * lines)) for page in pages]
        left -= need
    return pages


def _size(page: ReadResult) -> int:
    return shown_size(numbered(page.get("text", ""), page.get("first_line", 1)))
