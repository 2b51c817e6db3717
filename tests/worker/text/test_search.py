"""The fast searches find exactly what a plain one does."""

import random

from farhand.worker.text import multisearch, search

from .support import proceed, random_text


def plain_starts(text, needle):
    return [at for at in range(len(text)) if text.startswith(needle, at)]


def test_matches_cross_windows_and_outgrow_the_probe(monkeypatch):
    monkeypatch.setattr(search, "_WINDOW_BYTES", 7)
    monkeypatch.setattr(search, "_PROBE_BYTES", 4)
    rng = random.Random(1)
    for _ in range(3000):
        text = random_text(rng, [b"a", b"a", b"a", b"b"], 60)
        needle = random_text(rng, [b"a", b"a", b"a", b"b"], 10, 1)
        haystack = search.Haystack(text, proceed)
        assert list(haystack.starts(needle)) == plain_starts(text, needle)
        assert len(list(haystack.starts(needle, overlapping=False))) == text.count(needle)


def test_one_pass_finds_every_needle(monkeypatch):
    monkeypatch.setattr(multisearch, "_WINDOW_BYTES", 50)
    monkeypatch.setattr(multisearch, "_FREQUENT_SPACING", 4)
    rng, listed = random.Random(2), 0
    for _ in range(100):
        text = random_text(rng, [b"a", b"(", b"\\", b"\n", b"\xff", b"ab" * 40], 60, 20)
        starts = [rng.randrange(len(text)) for _ in range(30)]
        least = rng.choice([1, 5, 70])
        needles = {text[at : at + rng.randint(least, 120)] for at in starts} | {b"absent"}
        found = multisearch.index(text, needles, proceed)
        for needle in needles:
            expected = plain_starts(text, needle)
            if len(expected) <= len(text) // 4:
                assert list(found[needle]) == expected
                listed += 1
            else:
                assert needle not in found
    assert listed > 2000
