"""The copy of a document that is given to a new server."""

import re

from hypothesis import given
from hypothesis import strategies as st

from farhand.client.lsp.documents import Document

texts = st.text("ab\r\né😀\x0b\u2028", max_size=12)
UNITS = {
    "utf-8": lambda text: len(text.encode()),
    "utf-16": lambda text: len(text.encode("utf-16-le")) // 2,
    "utf-32": len,
}


def position_of(text, offset, encoding):
    lines = re.split(r"\r\n|\r|\n", text[:offset])
    return {"line": len(lines) - 1, "character": UNITS[encoding](lines[-1])}


def edited(document, start, end, text, encoding="utf-16"):
    change = {"range": {"start": start, "end": end}, "text": text}
    document.change({"textDocument": {"version": 2}, "contentChanges": [change]}, encoding)
    return document.item()["text"]


@given(texts, st.sampled_from([*UNITS]), st.data())
def test_follows_any_edits_in_any_encoding(text, encoding, data):
    document = Document({"text": text})
    for _ in range(6):
        offsets = [at for at in range(len(text) + 1) if not at or text[at - 1 : at + 1] != "\r\n"]
        start, end = sorted(data.draw(st.sampled_from(offsets)) for _ in range(2))
        span, new = [position_of(text, at, encoding) for at in (start, end)], data.draw(texts)
        text = text[:start] + new + text[end:]
        assert edited(document, *span, new, encoding) == text


def test_a_position_past_the_end_stands_for_the_end():
    document = Document({"text": "one\r\ntwo"})
    past_line, past_text = {"line": 0, "character": 99}, {"line": 9, "character": 0}
    assert edited(document, past_line, past_line, "!") == "one!\r\ntwo"
    assert edited(document, past_text, past_text, "?") == "one!\r\ntwo?"
