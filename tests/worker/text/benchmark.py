"""Time the text logic: `python -m tests.worker.text.benchmark [WORD]` runs cases that hold WORD.

Prints CPU time, and the longest stretch without a `check`, which bounds how late a cancel is seen
and how long other threads can be kept waiting.
"""

import random
import sys
import tempfile
import time

from farhand.protocol.errors import FarhandError
from farhand.protocol.requests import Replacement
from farhand.worker.text.edit import apply_edits
from farhand.worker.text.encoding import UTF8
from farhand.worker.text.line_reader import TextFile
from farhand.worker.text.paging import page

MB = 1_000_000


class Stopwatch:
    def __init__(self):
        self.start = self.last = time.process_time()
        self.longest = 0

    def check(self):
        now = time.process_time()
        self.longest, self.last = max(self.longest, now - self.last), now


def report(name, work, repeat=1):
    if sys.argv[1:] and sys.argv[1] not in name:
        return
    watch = Stopwatch()
    for _ in range(repeat):
        try:
            work(watch.check if repeat == 1 else lambda: None)
            outcome = "ok"
        except FarhandError as error:
            outcome = error.code
    watch.check()
    each, longest = (watch.last - watch.start) / repeat, watch.longest / repeat
    print(f"{name:46}{each * 1000:10.3f} ms{longest * 1000:7.0f} ms unchecked  {outcome}")


def time_edit(name, original, pairs, replace_all=False, repeat=1):
    edits = [Replacement(old_text=old, new_text=new, replace_all=replace_all) for old, new in pairs]
    report(name, lambda check: apply_edits(original, edits, "file", check), repeat)


def source_lines(size, letters="abcdefghijklmnopqrstuvwxyz"):
    """Distinct lines that look like code, with varied first letters."""
    rng = random.Random(1)
    words = ["".join(rng.choices(letters, k=rng.randint(3, 9))) for _ in range(2000)]
    lines = []
    while size > 0:
        a, b, c = rng.choices(words, k=3)
        lines.append(f"{'    ' * rng.randrange(3)}{a} = {b}('{c}', {len(lines)})\n".encode())
        size -= len(lines[-1])
    return lines


def time_one_edit(kind, lines):
    text, old = b"".join(lines), b"".join(lines[-9:-7])
    time_edit(f"one edit, {kind}", text, [(old, b"new\n")])
    time_edit(f"folded, {kind}", text, [(old.replace(b"'", "\u2019".encode()), b"new\n")])
    time_edit(f"miss, {kind}", text, [(old.replace(b" = ", b" := "), b"new\n")])


def time_edits():
    lines = source_lines(30 * MB)
    text = b"".join(lines)
    time_edit("one edit, 4 KB", b"".join(lines[:110]), [(lines[50], b"new\n")], repeat=5000)
    time_one_edit("30 MB", lines)
    time_one_edit("30 MB, CRLF", [line[:-1] + b"\r\n" for line in lines])
    time_one_edit("30 MB, mixed", [b"\n"] + [line[:-1] + b"\r\n" for line in lines])
    time_one_edit("30 MB, accents", source_lines(30 * MB, "abcdefghijklmnopqrstuvwxyzé²—"))
    time_one_edit("30 MB, CJK", source_lines(30 * MB, "日本語のテキストです한글\uff0c"))
    for size, some in (("1 MB", lines[: len(lines) // 30]), ("30 MB", lines)):
        for count in (99, 1000, 20_000):
            chosen = [line.strip() for line in some[:: len(some) // count][:count]]
            time_edit(f"{count} edits, {size}", b"".join(some), [(old, b"x") for old in chosen])
    five = lines[: len(lines) // 6]
    time_edit("100 edits, 5 MB", b"".join(five), [(old, b"x\n") for old in five[::1000][:100]])
    for kind, ending in (("LF", b"\n"), ("mixed", b"\r\n")):
        hits = b"\n" + (b"some text with a word in it." + ending) * 100_000
        time_edit(f"replace_all, 100,000 hits, {kind}", hits, [(b"word", b"phrase")], True)
    million = b"some text with a word in it.\n" * MB
    time_edit("replace_all, a million hits", million, [(b"word", b"phrase")], True)
    time_edit("two replace_all, a million each", million, [(b"word", b"x"), (b"it", b"y")], True)
    time_edit("replace_all, 50 million hits", b"a" * (50 * MB), [(b"a", b"b")], True)
    time_edit("whole file rewritten, 30 MB", text, [(text, text.upper())])
    time_edit("whole file reversed, 30 MB", text, [(text, b"".join(lines[::-1]))])
    rng = random.Random(2)
    block, shuffled = (b"".join(rng.choices(lines[:120], k=9999)) for _ in range(2))
    time_edit("10,000 repetitive lines shuffled", block, [(block, shuffled)])
    line = b"x" * (25 * MB) + b"old'" + b"x" * (25 * MB)
    time_edit("one edit, 50 MB line", line, [(b"old", b"new")])
    time_edit("long edit, 50 MB line", line, [(b"x" * 9000 + b"old'" + b"x" * 9000, b"new")])
    time_edit("folded, 50 MB line", line, [("old\u2019".encode(), b"new")])
    time_edit("miss, 50 MB line", line, [(b"xxxxxxxxxxxxolt'xxxx", b"new")])
    time_edit("ambiguous, 50 MB line", line, [(b"xx", b"new")])


def pager(read_at, size, offset):
    return lambda check: page(TextFile(read_at, size, UTF8, check), offset, None)


def time_paging():
    small = b"a line of a small file\n" * 180
    report("page, 4 KB", pager(lambda o, n: small[o : o + n], 4140, 1), 5000)
    with tempfile.TemporaryFile(buffering=0) as log:
        for _ in range(1000):
            log.write((b"x" * 99 + b"\n") * 10_000)

        def read_at(offset, size):
            log.seek(offset)
            return log.read(size)

        def count_only(check):
            for offset in range(0, 1000 * MB, MB):
                check()
                read_at(offset, MB).count(b"\n")

        report("page, start of 1 GB", pager(read_at, 1000 * MB, 1))
        report("page, end of 1 GB", pager(read_at, 1000 * MB, 9_999_990))
        report("page, 10 lines from the end of 1 GB", pager(read_at, 1000 * MB, -10))
        report("page, for comparison: read and count 1 GB", count_only)


if __name__ == "__main__":
    time_edits()
    time_paging()
