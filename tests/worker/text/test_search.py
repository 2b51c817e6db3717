"""The fast searches find exactly what a plain one does."""

import random

from farhand.worker.text import search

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


def test_many_needles_are_all_found(monkeypatch):
    monkeypatch.setattr(search, "_WINDOW_BYTES", 50)
    monkeypatch.setattr(search, "_PROBE_BYTES", 20)
    monkeypatch.setattr(search, "_MANY_NEEDLES", 1)
    rng = random.Random(2)
    for _ in range(100):
        text = random_text(rng, [b"a", b"(", b"\\", b"\n", b"%s", b"\xff", b"ab" * 40], 60, 20)
        starts = [rng.randrange(len(text)) for _ in range(30)]
        least = rng.choice([1, 5, 70])
        needles = {text[at : at + rng.randint(least, 120)] for at in starts} | {b"absent"}
        haystack = search.Haystack(text, proceed)
        haystack.expect(needles)
        for needle in needles:
            assert list(haystack.starts(needle)) == plain_starts(text, needle)
            assert len(list(haystack.starts(needle, overlapping=False))) == text.count(needle)


def test_many_needles_do_not_each_cross_the_text():
    lines = [b"line %d\n" % number for number in range(100_000)]
    needles, checks = lines[::100], []
    haystack = search.Haystack(b"".join(lines), lambda: checks.append(None))
    haystack.expect(needles)
    assert all(len(list(haystack.starts(needle))) == 1 for needle in needles)
    assert len(checks) < 2 * len(needles)  # There is one check for each window searched.
