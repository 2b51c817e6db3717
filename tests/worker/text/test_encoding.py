"""An edit keeps a file in its encoding, or is refused."""

import pytest

from farhand.protocol.errors import FarhandError
from farhand.worker.text.encoding import encoding_of

from .support import ALL, edit, refusal


@pytest.mark.parametrize(
    ("codec", "text", "change"),
    [
        ("latin-1", "café\nBern\n", ("Bern", "Zürich")),
        ("cp1252", "5 €\r\nBern\r\n", ("Bern", "“Bern”")),
        ("shift_jis", "表\\a\\\n", ("\\", "/", ALL)),
        ("shift_jis", "表\n", ("\n", "示\n")),
        ("big5", "許\\\n", ("\\", "/", ALL)),
        ("gb18030", "ß 0\n", ("0", "1", ALL)),
        ("iso2022_jp", "表=\n", ("=", ":", ALL)),
        ("utf-16-le", "size = 5\n", ("5", "10")),
        ("utf-16-be", "日本語の文章です5\n", ("5", "10")),
        ("utf-32-le", "size = 5\n", ("5", "10")),
    ],
)
def test_an_edit_that_could_do_damage_needs_the_encoding(codec, text, change):
    stored = text.encode(codec)
    assert "`encoding`" in refusal("invalid_request", stored, change).message
    edited, result = edit(stored, change, encoding=codec)
    assert edited == text.replace(*change[:2]).encode(codec)
    assert "\ufffd" not in result["diff"]


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_names_the_encoding_and_stays(codec):
    stored = "\ufeffsize = 5\r\n😀\r\n".encode(codec)
    for named in None, codec, codec[:6]:
        edited, result = edit(stored, ("5", "10\né"), encoding=named)
        assert edited == "\ufeffsize = 10\r\né\r\n😀\r\n".encode(codec)
        assert "-size = 5\r\n+size = 10\r\n" in result["diff"]


@pytest.mark.parametrize(
    ("stored", "new", "encoding", "words"),
    [
        (b"a", "5 €", "latin-1", "cannot hold '€' (U+20AC)"),
        (b"a", "¥", "shift_jis", "cannot hold '¥'"),
        (b"a", b"\xe9", "latin-1", "sent as UTF-8"),
        (b"a\n\xe9\n", "b", "shift_jis", "not valid shift_jis on line 2"),
        (b"a\x87\x90", "b", "cp932", "would store differently"),
        (b"\xff\xfea\0\0", "b", None, "not valid utf-16"),
        ("aé".encode(), b"\xe9", None, "is UTF-8, but"),
        (b"\x7fELF\0\xff a", "bb", None, "is binary"),
    ],
)
def test_what_cannot_be_stored_exactly_is_refused(stored, new, encoding, words):
    assert words in refusal("invalid_request", stored, ("a", new), encoding=encoding).message


def test_utf8_may_be_named_for_a_file_with_stray_bytes():
    assert edit(b"\xff a", ("a", "é"), encoding="UTF8")[0] == b"\xff \xc3\xa9"


@pytest.mark.parametrize(
    "name", ["nonsense", "hex", "rot13", "zlib", "unicode_escape", "idna", "undefined", "a\0"]
)
def test_only_a_text_encoding_may_be_named(name):
    with pytest.raises(FarhandError, match="not a text encoding"):
        encoding_of(b"", name)
