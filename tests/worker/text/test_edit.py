"""Which bytes an edit replaces, and when it refuses."""

import random
import re
import tracemalloc

import pytest

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.limits import MAX_WHOLE_FILE_BYTES
from farhand.worker.text import conversion
from farhand.worker.text.endings import to_lf
from farhand.worker.text.folding import Folded

from .support import ALL, BOM, as_bytes, edit, proceed, random_text, refusal


@pytest.mark.parametrize(
    ("original", "edits", "expected"),
    [
        ("a b", [("a", "b"), ("b", "a")], "b a"),
        ("ab", [("b", "2"), ("a", "1")], "12"),
        ("a a b a b", [("a", "b", ALL), ("b", "a", ALL)], "b b a b a"),
        ("aaaaa", [("aa", "b", ALL)], "bba"),
        ("x", [("x", r"$$ $& \1 \g<0> \n")], r"$$ $& \1 \g<0> \n"),
        ("a-b a—b", [("a-b", "c")], "c a—b"),
        ("a  b", [("  ", "\t")], "a\tb"),
        ("all", [("all", "")], ""),
        (b"x = 1\r\n# caf\xe9\nend", [("1", "2")], b"x = 2\r\n# caf\xe9\nend"),
        (b"caf\xe9\0", [(b"\xe9", b"\xe8")], b"caf\xe8\0"),
        # Line endings
        ("a\r\nb\r\n", [("a\nb", "1\n2\n3")], "1\r\n2\r\n3\r\n"),
        ("a\nb\n", [("a\r\nb", "1\r\n2")], "1\n2\n"),
        ("a\rb\r", [("a\nb", "1\n2")], "1\r2\r"),
        ("a\r\nb\r\n", [("\nb", "")], "a\r\n"),
        ("a\r\nb\n", [("a\r", "c\r")], "c\r\nb\n"),
        ("a\nb\r\nc", [("c", "1\n2")], "a\nb\r\n1\r\n2"),
        ("x\nx\r\nx\n", [("x", "1\n2", ALL)], "1\n2\n1\r\n2\r\n1\n2\n"),
        ("a\nb a\r\nb", [("a\nb", "c", ALL)], "c c"),
        ("say 'a\rb'\n", [("'a\rb'\n", "'a\rc'\n")], "say 'a\rc'\n"),
        # The BOM
        ("\ufeffa\n", [("a", "b")], "\ufeffb\n"),
        ("\ufeffa a", [("\ufeffa", "\ufeffb")], "\ufeffb a"),
        ("\ufeffa a", [("\ufeffa", "b")], "\ufeffb a"),
        ("\ufeffa", [("a", "\ufeffb")], "\ufeffb"),
        ("a", [("\ufeffa", "\ufeffb")], "b"),
        ("\ufeffa\ufeffb\ufeff", [("\ufeff", "", ALL)], "\ufeffab"),
    ],
)
def test_exact_match(original, edits, expected):
    edited, result = edit(original, *edits)
    assert edited == as_bytes(expected)
    assert result["folded"] == []


@pytest.mark.parametrize(
    ("original", "old", "expected"),
    [
        ("x² = “a” — b  \n", '"a"', "x² = NEW — b  \n"),
        ('say "a"', "“a”", "say NEW"),
        ("a  \r\nb\t\r\nc \r\n", "a\nb", "NEW\t\r\nc \r\n"),
        ("a\nb\n", "a \nb  ", "NEW\n"),
        ("“a”  \nb", '"a" ', "NEW\nb"),
        ("“a” b", '"a" ', "NEWb"),
        ("a  \n“b”", '\n"b"', "a  NEW"),
        ("a\n  \n“b”", ' \n"b"', "a\nNEW"),
        ("\ufeff\nb", " \nb", "\ufeffNEW"),
        ("“a”\n    b", '"a"\n  ', "NEW  b"),
        ("a\u00a0b\u3000\n   ", "a b\n", "NEW   "),
        ("cafe\u0301 \ufb01n", "caf\u00e9 fin", "NEW"),
        ("\u1112\u1161\u11ab\u1100\u1173\u11af", "\ud55c", "NEW\u1100\u1173\u11af"),
        (b"\xe9\xe2\x80\x94x\xff", "-x", b"\xe9NEW\xff"),
        ("\ufeff“a”", '\ufeff"a"', "\ufeffNEW"),
    ],
)
def test_folded_match_replaces_only_its_own_bytes(original, old, expected):
    edited, result = edit(original, (old, "NEW"), encoding="utf-8")
    assert edited == as_bytes(expected)
    assert result["folded"] == [0]


def test_a_line_with_no_ascii_folds_across_chunks():
    for size in range(2725, 2735):
        before = "字" * size
        assert edit(before + "—終\u2019", ("-終'", "!"))[0].decode() == before + "!"


def test_result_counts_replacements_and_names_folded_edits():
    _, result = edit("top\na a\n“q”\n", ("a", "b", ALL), ('"q"', "r"))
    assert (result["replacements"], result["folded"], result["first_changed_line"]) == (3, [1], 2)


@pytest.mark.parametrize(
    ("original", "old"),
    [("\ufb01", "i"), ("ab", "a "), ("a\n", "  "), ("a\n", " \n"), (BOM + b"a", b"\xbb")],
)
def test_folding_invents_no_match(original, old):
    refusal("no_match", original, (old, "x"))
    refusal("no_match", original, (old, "x", ALL))


@pytest.mark.parametrize(
    ("original", "change", "words"),
    [
        ("aaa", ("aa", "b"), "2 times in f, on line 1."),
        ("a\nb\n-\na\r\nb\n", ("a\nb", "c"), "2 times in f, on lines 1, 4."),
        ("x\n" * 30, ("x", "y"), "30 times in f, first on lines 1, 2, 3, 4, 5, 6, 7, 8, 9, 10."),
        ("x" * 20_000, ("x", "y"), "over 10,000 times"),
        ("a—b\na\u2013b", ("a-b", "c"), "no exact match"),
        ("a—b\na\u2013b", ("a-b", "c", ALL), "no exact match"),
    ],
    ids=range(6),
)
def test_ambiguity_gives_count_and_lines(original, change, words):
    error = refusal("ambiguous_match", original, change)
    assert words in error.message
    assert error.details == {"edit": 0}


@pytest.mark.parametrize(
    ("edits", "words", "index"),
    [
        ([], "edits is empty", None),
        ([("a", "b"), ("", "x")], "edits[1].old_text is empty", 1),
        ([("bc", "x"), ("d", "y"), ("ab", "z")], "edits[0] and edits[2] overlap on line 1", 2),
        ([("e", "x", ALL), ("e\nf", "y")], "edits[0] and edits[1] overlap on line 3", 1),
        ([("a", "a")], "unchanged", 0),
        ([("ab", "a"), ("c", "bc")], "unchanged", None),
        ([("\r\n", "\n", ALL)], "line endings", 0),
        ([("\r", "", ALL)], "would join lines", 0),
    ],
)
def test_invalid_request(edits, words, index):
    error = refusal("invalid_request", "abcd\r\ne\r\ne\r\nf", *edits)
    assert words in error.message
    assert error.details.get("edit") == index


def test_the_first_failing_edit_is_the_one_reported():
    assert refusal("no_match", "a a b", ("b", "c"), ("z", "y"), ("a", "c")).details["edit"] == 1


@pytest.mark.parametrize("others", [[], [("b", "c")]])
def test_too_large_is_refused_before_it_is_built(others):
    tracemalloc.start()
    try:
        error = refusal("too_large", "a" * 1000 + "b", ("a", "x" * 100_000, ALL), *others)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "100,000,001 bytes" in error.message
    assert f"{MAX_WHOLE_FILE_BYTES:,}" in error.message
    assert peak < 2_000_000


def test_a_result_of_exactly_the_limit_is_allowed():
    original = b"a\n" + bytes(MAX_WHOLE_FILE_BYTES - 3)
    assert len(edit(original, ("a", "bc"))[0]) == MAX_WHOLE_FILE_BYTES
    refusal("too_large", original, ("a", "bcd"))


@pytest.mark.parametrize("edits", [[("absent", "x")], [("a", "b", ALL), ("\n", " ", ALL)]])
def test_long_work_can_be_cancelled(edits):
    patience = iter(range(20))

    def check():
        if next(patience, None) is None:
            raise FarhandError("cancelled", "stop")

    with pytest.raises(FarhandError, match="stop"):
        edit(b"a\n" * 200_000, *edits, check=check)


@pytest.mark.parametrize("endings", [[b"\n"], [b"\r\n"], [b"\n", b"\r\n"]])
def test_a_large_batch_lands_every_edit(endings):
    def file(changed):
        return b"".join(
            b"%s %d = \xe2\x80\x9c%d\xe2\x80\x9d;%s"
            % (b"let" if n in changed else b"var", n, n * n, endings[n % len(endings)])
            for n in range(8000)
        )

    exact = [(f"\nvar {n} =", f"\nlet {n} =") for n in range(2, 8000, 20)]
    folded = [(f'var {n} = "', f"let {n} = “") for n in range(10, 8000, 20)]
    edited, result = edit(file(()), *exact, *folded)
    assert edited == file({*range(2, 8000, 20), *range(10, 8000, 20)})
    assert result["folded"] == list(range(400, 800))


def slow_edit(original, edits):
    """The rules for exact matches, written the obvious way: the result, or None if refused."""
    spans = []
    for old, new, *everywhere in edits:
        parts = map(re.escape, re.split(b"\r?\n", old))
        pattern = b"(%s)" % rb"(?:\r\n|(?<!\r)\n)".join(parts)
        found = list(re.finditer(pattern if everywhere else b"(?=%s)" % pattern, original))
        if not found or (len(found) > 1 and not everywhere):
            return None
        spans += [(*match.span(1), new) for match in found]
    edited, reached = b"", 0
    for start, end, new in sorted(spans):
        if start < reached:
            return None
        endings = re.findall(b"\r?\n", original[start:])[:1] or re.findall(b"\r?\n", original)
        edited += original[reached:start] + re.sub(b"\r?\n", (endings or [b"\n"])[-1], new)
        reached = end
    edited += original[reached:]
    return edited if edited != original else None


def test_random_edits_agree_with_the_obvious_implementation(monkeypatch):
    monkeypatch.setattr(conversion, "CHUNK_BYTES", 3)
    rng, applied = random.Random(1), 0
    for _ in range(6000):
        alphabet = [b"a", b"b", b"c", b"\xe9", *rng.choices([b"\n", b"\r\n"], k=2)]
        original = random_text(rng, alphabet, 25)
        edits = [
            (
                random_text(rng, alphabet, 3, 1),
                random_text(rng, alphabet, 4),
                *rng.choice([[], [1]]),
            )
            for _ in range(rng.randint(1, 2))
        ]
        try:
            edited = edit(original, *edits, encoding="utf-8")[0]
            applied += 1
        except FarhandError:
            edited = None
        assert edited == slow_edit(original, edits), (original, edits)
    assert applied > 1000


def test_random_folded_matches_leave_their_surroundings_alone(monkeypatch):
    monkeypatch.setattr(conversion, "CHUNK_BYTES", 5)
    odd = ["“", "—", "\ufb01", "e\u0301", "²", "\u00a0", "\u1112\u1161", "字", "\u2026", " ", "\t"]
    alphabet = [*map(str.encode, odd), b"a", b"b", b"\n", b"\r\n", b"\r", b"\xff"]
    rng = random.Random(2)
    for _ in range(2000):
        before, inside, after = (random_text(rng, alphabet, 12) for _ in range(3))
        target = "\u2018<".encode() + inside + ">\u2019".encode()
        change = Folded(to_lf(target), proceed).text, "NEW"
        edited, result = edit(before + target + after, change, encoding="utf-8")
        assert (edited, result["folded"]) == (before + b"NEW" + after, [0])


@pytest.mark.parametrize("comment", ["    # note", "    # note "])
def test_a_blank_line_matches_only_a_blank_line(comment):
    error = refusal("no_match", f"{comment}\n    go()", ("    \n    go()", "    check()\n    go()"))
    assert "Line 1: only old_text has a blank line here" in error.message


def test_a_random_folded_match_never_joins_or_splits_lines(monkeypatch):
    monkeypatch.setattr(conversion, "CHUNK_BYTES", 5)
    pieces = ["a", "b", "-", "—", " ", " ", "\t", "\u00a0", "\f", "\n", "\n", "\r\n"]
    alphabet, rng, folded, blanks = [*map(str.encode, pieces)], random.Random(3), 0, 0
    for _ in range(15_000):
        original = random_text(rng, alphabet, 14).decode()
        old_lines = re.split("\r?\n", random_text(rng, alphabet, 4, 1).decode())
        # Each line is replaced by its number, so the result shows where it was taken to be.
        new = "\n".join(f"<{number}>" for number in range(len(old_lines)))
        try:
            edited, result = edit(original, ("\n".join(old_lines), new))
        except FarhandError:
            continue
        if not result["folded"]:
            continue
        folded += 1
        before, after = re.split("\r?\n", original), re.split("\r?\n", edited.decode())
        assert len(after) == len(before)
        first = next(number for number, line in enumerate(after) if "<0>" in line)
        for number, old_line in enumerate(old_lines[:-1]):
            if number or old_line.isspace():
                blanks += not number
                assert after[first + number] == f"<{number}>", (original, old_lines)
                assert bool(before[first + number].strip()) == bool(old_line.strip())
        assert after[:first] == before[:first]
        assert after[first + len(old_lines) :] == before[first + len(old_lines) :]
    assert folded > 300 and blanks > 10


def test_matches_far_apart_in_one_line_are_given_by_column():
    error = refusal("ambiguous_match", "é" * 500 + "a" + "-" * 500 + "a", ("a", "b"))
    assert "on line 1, at columns 501, 1002." in error.message
