"""Pages and line ranges, over a `read_at` that records its use."""

import io
import random
import tracemalloc

import pytest

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.limits import MAX_BYTES
from farhand.worker.text import paging

from .support import proceed, random_text


class File:
    def __init__(self, content):
        self.content = content
        self.reads = 0

    def read_at(self, offset, size):
        self.reads += 1
        return self.content[offset : offset + size]


def page(content, offset=1, limit=None):
    return paging.page(File(content).read_at, len(content), offset, limit, proceed)


def stream(content, offset=1, limit=None):
    pieces, lines = [], paging.line_range(File(content).read_at, offset, limit, proceed)
    while True:
        try:
            pieces.append(next(lines))
        except StopIteration as stop:
            return pieces, stop.value


def endless_lines(offset, size):
    return (b"x" * 99 + b"\n") * (size // 100) + b"x" * (size % 100)


def test_a_limit_stops_the_page():
    assert page(b"1\n2\n3\n", 2, 1) == {
        "text": "2\n",
        "first_line": 2,
        "lines": 1,
        "truncated": True,
        "truncated_by": "limit",
        "next_offset": 3,
        "total_lines": 3,
    }


@pytest.mark.parametrize(
    ("content", "lines"),
    [(b"", 0), (b"\n", 1), (b"1\n2\n3\n", 3), (b"1\n2\n3", 3), (b"\xef\xbb\xbfa\rb\0\r\n", 1)],
)
def test_a_final_newline_is_not_a_line(content, lines):
    assert page(content, 0, 3) == {
        "text": content.decode(),
        "first_line": 1,
        "lines": lines,
        "truncated": False,
        "next_offset": None,
        "total_lines": lines,
    }
    for read in (page, stream):
        with pytest.raises(FarhandError, match=f"has {lines} line") as caught:
            read(content, max(2, lines + 1))
        assert caught.value.code == "invalid_request"


@pytest.mark.parametrize("read", [page, stream])
def test_a_limit_below_one_is_refused(read):
    with pytest.raises(FarhandError, match="at least 1"):
        read(b"a\n", 1, 0)


@pytest.mark.parametrize(
    ("content", "limit", "lines", "cause"),
    [
        (b"a\n" * 2000, None, 2000, None),
        (b"a\n" * 2001, None, 2000, "lines"),
        (b"a\n" * 2001, 5000, 2000, "lines"),
        (b"a\n" * 2001, 2000, 2000, "limit"),
        (b"a" * MAX_BYTES, None, 1, None),
        (b"a" * MAX_BYTES + b"\n", None, 1, None),
        (b"a" * MAX_BYTES + b"\nb", None, 1, "bytes"),
        ((b"a" * 99 + b"\n") * 513, 600, 512, "bytes"),
        ((b"\xff" * 33 + b"\n") * 513, None, 512, "bytes"),
    ],
    ids=range(9),
)
def test_caps(content, limit, lines, cause):
    result = page(content, 1, limit)
    assert (result["lines"], result.get("truncated_by")) == (lines, cause)
    assert result["truncated"] == bool(cause)


@pytest.mark.parametrize(
    ("rest", "next_offset", "total"), [(b"", None, 2), (b"\n", None, 2), (b"\nz", 3, 3)]
)
def test_an_overlong_line_is_measured_and_passed(rest, next_offset, total):
    assert page(b"a\n" + b"x" * 5_000_000 + rest, 2) == {
        "text": "",
        "first_line": 2,
        "lines": 0,
        "truncated": True,
        "truncated_by": "bytes",
        "long_line_bytes": 5_000_000,
        "next_offset": next_offset,
        "total_lines": total,
    }


@pytest.mark.parametrize(("lines", "hint"), [(10, 0), (10, 20), (10, 4096), (500_000, 1_000_000)])
def test_a_small_file_costs_one_read(lines, hint):
    file = File(b"a\n" * lines)
    assert paging.page(file.read_at, hint, 3, 2, proceed)["total_lines"] == lines
    assert file.reads == 1


def test_the_rest_of_a_huge_file_is_not_read():
    file = File(b"a\n" * 1_000_000)
    assert "total_lines" not in paging.page(file.read_at, 1 << 40, 1, None, proceed)
    assert file.reads == 1


def test_memory_stays_flat_in_a_file_without_end():
    tracemalloc.start()
    try:
        result = paging.page(endless_lines, 0, 1_000_000, 1, proceed)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result["lines"], result["next_offset"]) == (1, 1_000_001)
    assert "total_lines" not in result
    assert peak < 20_000_000


def test_a_line_without_end_can_be_cancelled():
    patience = iter(range(5))

    def check():
        if next(patience, None) is None:
            raise FarhandError("timeout", "stop")

    with pytest.raises(FarhandError, match="stop"):
        paging.page(lambda _, size: bytes(size), 0, 1, None, check)


def test_a_whole_file_streams_in_bounded_pieces():
    content = random.Random(1).randbytes(5_000_000)
    pieces, next_offset = stream(content)
    assert (b"".join(pieces), next_offset) == (content, None)
    assert max(map(len, pieces)) <= 256_000


def test_random_pages_and_ranges_are_the_files_lines(monkeypatch):
    sizes = {"MAX_BYTES": 30, "_FIRST_READ_BYTES": 5, "_READ_BYTES": 64, "STREAM_PIECE_BYTES": 40}
    for name, size in sizes.items():
        monkeypatch.setattr(paging, name, size)
    rng = random.Random(2)
    alphabet = [b"a", b"\r", b"\xff", "字".encode(), b"\xe5\xad", b"word " * 3, *[b"\n"] * 5]
    for _ in range(1000):
        content = random_text(rng, alphabet, 150, 1)
        lines, limit = io.BytesIO(content).readlines(), rng.choice([None, 1, 3, 25])
        offset, text = 1, ""
        while offset:
            result = page(content, offset, limit)
            assert result["total_lines"] == len(lines)
            assert len(result["text"].removesuffix("\n").encode()) <= 30
            if "long_line_bytes" in result:
                assert result["long_line_bytes"] == len(lines[offset - 1].removesuffix(b"\n"))
                text += lines[offset - 1].decode(errors="replace")
            offset, text = result["next_offset"], text + result["text"]
        assert text == content.decode(errors="replace")

        first = rng.randint(1, len(lines))
        after = first + (limit or len(lines))
        pieces, next_offset = stream(content, first, limit)
        assert b"".join(pieces) == b"".join(lines[first - 1 : after - 1])
        assert next_offset == (after if after <= len(lines) else None)
