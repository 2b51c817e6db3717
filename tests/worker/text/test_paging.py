"""Pages and line ranges, over a `read_at` that records its use."""

import random
import tracemalloc

import pytest

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.limits import MAX_BYTES, MAX_LINES
from farhand.worker.contract.shown_size import MAX_SHOWN_SIZE
from farhand.worker.text import line_reader, paging
from farhand.worker.text.encoding import UTF8, encoding_of
from farhand.worker.text.line_reader import TextFile

from .support import proceed, random_text


class File:
    def __init__(self, content):
        self.content = content
        self.reads = 0

    def read_at(self, offset, size):
        self.reads += 1
        return self.content[offset : offset + size]


def text_file(content, named=None):
    return TextFile(File(content).read_at, len(content), encoding_of(content, named), proceed)


def page(content, offset=1, limit=None, *, encoding=None, **options):
    return paging.page(text_file(content, encoding), offset, limit, **options)


def page_of(read_at, size, offset, limit, check):
    return paging.page(TextFile(read_at, size, UTF8, check), offset, limit)


def stream(content, offset=1, limit=None, encoding=None):
    pieces, lines = [], paging.line_range(text_file(content, encoding), offset, limit)
    while True:
        try:
            pieces.append(next(lines))
        except StopIteration as stop:
            return pieces, stop.value[1]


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
        (b"a\n" * MAX_LINES, None, MAX_LINES, None),
        (b"a\n" * (MAX_LINES + 1), None, MAX_LINES, "lines"),
        (b"a\n" * (MAX_LINES + 1), 5000, MAX_LINES, "lines"),
        (b"a\n" * (MAX_LINES + 1), MAX_LINES, MAX_LINES, "limit"),
        (b"a" * MAX_BYTES, None, 1, None),
        (b"a" * MAX_BYTES + b"\n", None, 1, None),
        (b"a" * MAX_BYTES + b"\nb", None, 1, "bytes"),
        ((b"a" * 99 + b"\n") * 513, 600, MAX_BYTES // 100, "bytes"),
        ((b"\xff" * 33 + b"\n") * 513, None, MAX_SHOWN_SIZE // (4 * 33 + 2), "bytes"),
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
def test_an_overlong_line_is_begun_and_measured(rest, next_offset, total):
    assert page(b"a\n" + b"x" * 5_000_000 + rest, 2) == {
        "text": "x" * MAX_BYTES,
        "first_line": 2,
        "lines": 0,
        "truncated": True,
        "truncated_by": "bytes",
        "long_line_bytes": 5_000_000,
        "next_column": MAX_BYTES + 1,
        "next_offset": next_offset,
        "total_lines": total,
    }


@pytest.mark.parametrize(("lines", "hint"), [(10, 0), (10, 20), (10, 4096), (500_000, 1_000_000)])
def test_a_small_file_costs_one_read(lines, hint):
    file = File(b"a\n" * lines)
    assert page_of(file.read_at, hint, 3, 2, proceed)["total_lines"] == lines
    assert file.reads == 1


def test_the_rest_of_a_huge_file_is_not_read():
    file = File(b"a\n" * 1_000_000)
    assert "total_lines" not in page_of(file.read_at, 1 << 40, 1, None, proceed)
    assert file.reads == 1


def test_memory_stays_flat_in_a_file_without_end():
    tracemalloc.start()
    try:
        result = page_of(endless_lines, 0, 1_000_000, 1, proceed)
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
        page_of(lambda _, size: b"x" * size, 0, 1, None, check)


def test_a_whole_file_streams_in_bounded_pieces():
    content = random.Random(1).randbytes(5_000_000)
    pieces, next_offset = stream(content)
    assert (b"".join(pieces), next_offset) == (content, None)
    assert max(map(len, pieces)) <= 256_000


@pytest.mark.parametrize(("column", "text"), [(2, "字b\nz"), (3, "b\nz"), (4, "\nz")])
def test_a_column_counts_characters(column, text):
    assert page("-\na字b\nz".encode(), 2, column=column)["text"] == text


@pytest.mark.parametrize("rest", [b"", b"\n" + b"more" * 100_000])
@pytest.mark.parametrize("column", [5, 50, 300_000])
def test_a_column_past_its_line_is_refused(column, rest):
    with pytest.raises(FarhandError, match=f"column {column} is past the end of line 1"):
        page(b"abc" + rest, column=column)


def test_the_last_lines_of_a_huge_file_cost_only_their_page():
    asked = []

    def read_at(offset, size):
        asked.append(size)
        return (b"1234567\n" * (size // 8 + 2))[offset % 8 :][:size]

    assert page_of(read_at, 1 << 40, -3, 2, proceed) == {
        "text": "1234567\n" * 2,
        "first_line": -3,
        "lines": 2,
        "truncated": True,
        "truncated_by": "limit",
        "next_offset": -1,
    }
    assert sum(asked) < 300_000


@pytest.mark.parametrize(
    ("content", "binary"),
    [
        (b"\x7fELF\2\1\1" + bytes(9) + b"main", True),
        (random.Random(1).randbytes(5000), True),
        (bytes(100), True),
        ("no mark\n".encode("utf-16-le"), True),
        ("no mark\n".encode("utf-32-be"), True),
        (b"started\n" + bytes(5000) + b"\x1b[1mstopped\n", False),
        (b"HOME=/home/me\0TERM=xterm\0", False),
        ("日本語の文章".encode("shift_jis"), False),
    ],
    ids=range(8),
)
def test_what_is_no_text_is_not_shown_unless_asked_for(content, binary):
    result = page(content)
    assert ("binary" in result, "text" in result) == (binary, not binary)
    assert page(content, known_text=True)["text"] == content.decode(errors="replace")


def test_a_replacement_character_in_the_file_is_not_undecodable():
    assert "undecodable" not in page("\ufffd\n".encode() + b"\xff", limit=1)
    assert page("\ufffd\n".encode() + b"\xff")["undecodable"]


@pytest.fixture
def small_sizes(monkeypatch):
    for name, size in {"MAX_BYTES": 30, "STREAM_PIECE_BYTES": 40}.items():
        monkeypatch.setattr(paging, name, size)
    for name, size in {"_FIRST_READ_BYTES": 8, "_READ_BYTES": 64, "_NUMBERED_BYTES": 200}.items():
        monkeypatch.setattr(line_reader, name, size)


def read_on(content, offset, limit, encoding):
    """The text of the pages from `offset` to the end, and the totals that they gave."""
    text, totals, column = "", set(), 1
    while offset:
        result = page(content, offset, limit, encoding=encoding, column=column)
        assert len(result["text"].removesuffix("\n").encode()) <= 30
        assert result.get("undecodable", False) == ("\ufffd" in result["text"])
        text, column = text + result["text"], result.get("next_column", 1)
        offset = result["first_line" if "next_column" in result else "next_offset"]
        totals.add(result.get("total_lines"))
    return text, totals


@pytest.mark.parametrize(
    ("codec", "named", "mark", "odd"),
    [
        ("utf-8", None, b"", [b"\xff", b"\xe5\xad"]),
        ("shift_jis", "shift_jis", b"", ["表".encode("shift_jis")]),
        ("utf-16-le", None, b"\xff\xfe", ["\u0a0a\u0100😀".encode("utf-16-le")]),
        ("utf-16-be", "utf-16-be", b"", ["\u0100\u0a0a😀".encode("utf-16-be")]),
        ("utf-32-be", None, b"\0\0\xfe\xff", []),
    ],
)
def test_random_pages_and_ranges_are_the_files_lines(small_sizes, codec, named, mark, odd):
    rng, newline = random.Random(2), "\n".encode(codec)
    alphabet = [*odd, *(text.encode(codec) for text in ("a", "\r", "字", "word " * 3))]
    for _ in range(300):
        lines = [random_text(rng, alphabet, 14) + newline for _ in range(rng.randint(0, 12))]
        lines.append(random_text(rng, alphabet, 14, 1) + rng.choice([b"", newline]))
        texts = [line.decode(codec, "replace") for line in lines]
        lines[0] = mark + lines[0]
        content, limit = b"".join(lines), rng.choice([None, 1, 3, 25])
        assert read_on(content, 1, limit, named) == ("".join(texts), {len(lines)})
        back = rng.randint(1, len(lines) + 1)
        assert read_on(content, -back, limit, named)[0] == "".join(texts[-back:])
        assert b"".join(stream(content, -back, None, named)[0]) == b"".join(lines[-back:])

        first = rng.randint(1, len(lines))
        size = len(lines[first - 1].removesuffix(newline)) - len(mark) * (first == 1)
        assert page(content, first, encoding=named).get("long_line_bytes", size) == size
        after = first + (limit or len(lines))
        pieces, next_offset = stream(content, first, limit, named)
        assert b"".join(pieces) == b"".join(lines[first - 1 : after - 1])
        assert next_offset == (after if after <= len(lines) else None)
