"""A host's replies may be anything. Parsing gives a sane value or OSError, in bounded memory."""

import errno
import os
import random
import socket
import threading
import tracemalloc
from contextlib import suppress
from functools import partial

import pytest

from farhand.daemon.sh_host import parsing
from farhand.daemon.sh_host.process import Output
from farhand.daemon.sh_host.replies import Reply, ReplyDecoder, error_from
from farhand.daemon.sh_host.system import ShellSystem
from farhand.worker.system.primitives import HostLost

MARKER = b"0123456789abcdef" * 2
MOMENT = b"7 1970-01-01 00:00:07.000000005 +0000 "
SAMPLES = [
    (partial(parsing.parse_stat, "gnu"), b"81a4 5 9 12 1 0 0 " + MOMENT * 2 + b"/a|\n"),
    (partial(parsing.parse_stat, "bsd"), b"81a4 5 9 12 1 0 0 7.000000005 -7.000000000 /a|\n"),
    (partial(parsing.parse_stat, "ls"), b"12 -rwSr-xr-t+ 1 0 0 5 7 /a|\n"),
    (partial(parsing.parse_path, absolute=True), b"/a/b"),
    (parsing.parse_entries, b"fa\0d..b\0l-\0o\xff\0"),
    (parsing.parse_environment, b"A=b\0C=\0"),
    (parsing.parse_facts, b"0\0Linux\0host\0ab-12\x000022\0gnu\0/root\n"),
    (parsing.parse_progress, b"status.3\nfed.10\nfed.9\nnotice\n"),
    (lambda data: ReplyDecoder(MARKER, 5).feed(data)[0], b"out%s1 why%s" % (MARKER, MARKER)),
]


def mutated(generator, sample):
    data = bytearray(sample)
    for _ in range(generator.randint(1, 4)):
        at = generator.randrange(len(data) + 1)
        choices = [b"", b"/", b"\0", b"\n", b"-", b".", b" ", b"9" * 5000, generator.randbytes(1)]
        data[at : at + generator.randrange(3)] = generator.choice(choices)
    return bytes(data)


def split(generator, data):
    cuts = sorted(generator.sample(range(len(data)), generator.randrange(min(20, len(data)))))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


@pytest.mark.parametrize(("parse", "sample"), SAMPLES)
def test_damaged_output_raises_nothing_but_oserror(parse, sample):
    assert parse(sample)
    generator = random.Random(0)
    for _ in range(3000):
        with suppress(OSError):
            parse(mutated(generator, sample))


@pytest.mark.parametrize("output", [b"f..\0", b"fa/b\0", b"f\0", b"xa\0", b"fa"])
def test_an_entry_cannot_lead_out_of_its_directory(output):
    with pytest.raises(OSError, match="malformed"):
        parsing.parse_entries(output)


def test_a_reply_is_found_however_it_is_split():
    generator = random.Random(1)
    for _ in range(1000):
        output = b"".join(generator.choices([MARKER[:-1] + b"!", b"\0", b"0 "], k=5))
        decoder = ReplyDecoder(MARKER, 70)
        pieces = iter(split(generator, b"%s%s2 why%snext" % (output, MARKER, MARKER)))
        reply, rest = next(found for found in map(decoder.feed, pieces) if found[0])
        assert reply == Reply(2, output if len(output) <= 70 else None, b"why")
        assert rest + b"".join(pieces) == b"next"


def test_the_exit_marker_is_removed_however_it_is_split():
    generator = random.Random(2)
    for _ in range(1000):
        output = Output("out", MARKER)
        pieces = split(generator, b"before" + MARKER[:9] + MARKER + b"after")
        taken = b"".join(output.take(b"-" + piece, exited=True) for piece in pieces)
        assert (taken, output.marked) == (b"before" + MARKER[:9] + b"after", True)


def test_a_flood_is_not_kept():
    decoder, flood = ReplyDecoder(MARKER, 1000), b"x" * 100_000
    tracemalloc.start()
    for piece in [*[flood] * 100, MARKER, b"1 ", *[flood] * 100, b": File exists"]:
        decoder.feed(piece)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000
    with pytest.raises(FileExistsError):
        decoder.feed(MARKER)[0].checked("/a")


@pytest.mark.parametrize(
    ("text", "number"),
    [
        (b"stat: can't stat '/a': Symbolic link loop", errno.ELOOP),
        (b"mv: can't rename '/a': Resource busy", errno.EBUSY),
        (b"cat: stdout: Disc quota exceeded", errno.EDQUOT),
        (b"rm: /a: Permission denied\nb: No such file or directory", errno.ENOENT),
        (b"dd: error writing '/a': File too large\n0+0 records in", errno.EFBIG),
        (b"\x1b[2Jsomething else", errno.EIO),
    ],
)
def test_error_text_becomes_errno(text, number):
    error = error_from(text, "/a")
    assert (error.errno, error.filename) == (number, "/a")
    assert error.strerror.isprintable()


def test_a_peer_that_is_no_shell_is_a_lost_connection():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(os.urandom(1000))
        threading.Timer(0.01, theirs.shutdown, [socket.SHUT_RDWR]).start()
        with pytest.raises(HostLost):
            ShellSystem(ours)
