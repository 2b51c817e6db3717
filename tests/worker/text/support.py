from types import SimpleNamespace

import pytest

from farhand.protocol.errors import FarhandError
from farhand.worker.text.edit import apply_edits

BOM = b"\xef\xbb\xbf"
ALL = True  # as the third member of an edit


def proceed():
    """A `check` that never cancels."""


def as_bytes(text):
    return text.encode() if isinstance(text, str) else text


def edit(original, *edits, label="f", check=proceed, encoding=None):
    """Apply edits given as (old, new) or (old, new, ALL)."""
    fields = [
        SimpleNamespace(old_text=as_bytes(old), new_text=as_bytes(new), replace_all=bool(rest))
        for old, new, *rest in edits
    ]
    return apply_edits(as_bytes(original), fields, label, check, encoding)


def refusal(code, original, *edits, **options):
    with pytest.raises(FarhandError) as caught:
        edit(original, *edits, **options)
    assert caught.value.code == code, caught.value.message
    return caught.value


def random_text(rng, alphabet, most, least=0):
    return b"".join(rng.choices(alphabet, k=rng.randint(least, most)))
