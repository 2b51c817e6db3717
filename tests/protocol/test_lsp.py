"""The framing of the Language Server Protocol."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farhand.protocol import lsp

FRAGMENTS = [b"Content-Length:", b"content-type: x", b" ", b"2", b"-1", b"9" * 30, b"\r\n", b"\n"]
FRAGMENTS += [b"\r\n\r\n", b"{}", b"\xff", b"[" * 2000, lsp.frame(b"{}"), b'{"id":[]}']


def bodies(data, size):
    decoder = lsp.Decoder()
    return [body for at in range(0, len(data), size) for body in decoder.feed(data[at : at + size])]


@given(st.lists(st.binary(), max_size=4), st.integers(1, 40))
def test_bodies_survive_any_split(sent, size):
    assert bodies(b"".join(map(lsp.frame, sent)), size) == sent


@given(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=3)), st.integers(1, 40))
def test_any_bytes_give_the_same_outcome_however_they_are_split(fragments, size):
    def outcome(size):
        with suppress(lsp.Malformed):
            return [lsp.parse(body) for body in bodies(b"".join(fragments), size)]

    assert outcome(size) == outcome(1 << 20)


def test_takes_headers_in_any_case_and_order():
    assert bodies(b"Content-Type: a/b; charset=utf-8\r\ncontent-length:2\r\n\r\n{}", 5) == [b"{}"]


@pytest.mark.parametrize(
    "start",
    [
        b"Usage",
        b"Content-Length: 67108865\r\n\r\n",
        b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
        b"Content-" + b"x" * 1024,
    ],
)
def test_refuses_without_waiting_for_more(start):
    with pytest.raises(lsp.Malformed):
        bodies(start, len(start))


@pytest.mark.parametrize("text", [b"caf\xe9", "é😀".encode(), rb"\ud83d", rb"\u0000\n"])
def test_text_that_is_not_unicode_is_kept(text):
    body = b'{"jsonrpc":"2.0","text":"%b"}' % text
    assert lsp.encode(lsp.parse(body)) == lsp.frame(body)
