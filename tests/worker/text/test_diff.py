"""The diff is right, short and bounded."""

import os
import random
import subprocess
from io import BytesIO
from itertools import pairwise, zip_longest

import pytest

from farhand.protocol.errors import FarhandError
from farhand.worker.text import align
from farhand.worker.text.diff import MAX_DIFF_BYTES

from .support import ALL, edit, proceed, random_text

APPLIERS = [["git", "apply", "-p0", "--whitespace=nowarn"], ["patch", "-p0", "--binary", "-F0"]]


def numbered(count):
    return "".join(f"line {n};\n" for n in range(1, count + 1))


def apply(command, directory, diff):
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(directory),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(directory.parent),
    }
    done = subprocess.run(
        command, input=diff.encode(), cwd=directory, env=environment, capture_output=True
    )
    assert done.returncode == 0, done
    assert b"offset" not in done.stdout


def test_unchanged_lines_in_a_replaced_block_are_context():
    old = "line 6;\nline 7;\nline 8;\nline 9;\n"
    _, result = edit(numbered(20), (old, "line 6;\nseven\nline 8;\nline 9;\nmore\n"))
    assert result["diff"] == (
        "--- f\n+++ f\n@@ -3,11 +3,12 @@\n line 3;\n line 4;\n line 5;\n line 6;\n-line 7;\n"
        "+seven\n line 8;\n line 9;\n+more\n line 10;\n line 11;\n line 12;\n line 13;\n"
    )
    assert (result["first_changed_line"], result["diff_truncated"]) == (7, False)


@pytest.mark.parametrize(("second", "hunks"), [(19, 1), (20, 2)])
def test_hunks_join_when_their_context_touches(second, hunks):
    _, result = edit(numbered(40), ("line 10;", "x"), (f"line {second};", "y"))
    assert result["diff"].count("@@ -") == hunks


def test_bad_bytes_and_a_missing_newline_are_shown():
    assert edit(b"caf\xe9\nend", ("end", "end\n"))[1]["diff"].endswith(
        " caf\ufffd\n-end\n\\ No newline at end of file\n+end\n"
    )


def test_a_long_line_is_shown_around_its_change():
    _, result = edit("字" * 500_000 + "old" + "字" * 500_000 + "\nnext\n", ("old", "new"))
    assert result["diff_truncated"]
    assert len(result["diff"]) < 1000
    assert "字old字" in result["diff"] and "字new字" in result["diff"]
    assert "\ufffd" not in result["diff"]


def test_a_long_line_that_fits_is_whole():
    _, result = edit("x" * 20_000 + "old\n", ("old", "new"))
    assert not result["diff_truncated"]
    assert "+" + "x" * 20_000 + "new\n" in result["diff"]


@pytest.mark.parametrize(
    "original",
    [b"a\n" * 100_000, b"a" * 100_000, b"\xff" * 9000 + b"a", (b"a\xff" + b"\n" * 10) * 5000],
    ids=["many lines", "many hits in a line", "bad bytes grow", "many hunks"],
)
def test_the_cap_holds_and_both_sides_show(original):
    _, result = edit(original, ("a", "bb", ALL))
    assert result["diff_truncated"]
    assert len(result["diff"].encode()) <= MAX_DIFF_BYTES
    assert {"-", "+"} <= {row[0] for row in result["diff"].splitlines()[2:]}
    assert (result["replacements"], result["first_changed_line"]) == (original.count(b"a"), 1)


@pytest.mark.parametrize("command", APPLIERS, ids=["git", "patch"])
@pytest.mark.parametrize("name", ["a b", "é", 'q"\\', "x\n+++ y", "bad\udcff"], ids=ascii)
def test_odd_names_survive(tmp_path, command, name):
    (tmp_path / name).write_text("a\n")
    apply(command, tmp_path, edit("a\n", ("a", "b"), label=name)[1]["diff"])
    assert (tmp_path / name).read_text() == "b\n"


@pytest.mark.parametrize("command", APPLIERS, ids=["git", "patch"])
def test_random_diffs_apply(tmp_path, command):
    rng, expected, diffs = random.Random(1), {}, []
    words = [b"a", b"b", b"c\n", b"d\n", b"e\n", b"\n", b"\r\n", b"-- ", b"@@", "é".encode()]
    while len(diffs) < 600:
        original = random_text(rng, words, rng.choice([5, 150]), 1)
        edits = []
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(original))
            old = original[at : at + rng.choice([1, 2, 5, 40])].decode(errors="ignore")
            edits.append((old, random_text(rng, words, rng.choice([1, 20])), ALL))
        name = f"file{len(diffs)}"
        try:
            expected[name], result = edit(original, *edits, label=name)
        except FarhandError:
            continue
        sides = zip_longest(BytesIO(original), BytesIO(expected[name]))
        first = next(number for number, (a, b) in enumerate(sides, 1) if a != b)
        assert result["first_changed_line"] == first
        (tmp_path / name).write_bytes(original)
        diffs.append(result["diff"])
    apply(command, tmp_path, "".join(diffs))
    assert {name: (tmp_path / name).read_bytes() for name in expected} == expected


def longest_common(a, b):
    row = [0] * (len(b) + 1)
    for item in a:
        above, row = row, [0]
        for j, other in enumerate(b):
            row.append(above[j] + 1 if item == other else max(above[j + 1], row[j]))
    return row[-1]


@pytest.mark.parametrize("distance", [2, 300])
def test_alignment_is_valid_and_within_its_budget_longest(monkeypatch, distance):
    monkeypatch.setattr(align, "_MAX_DISTANCE", distance)
    rng = random.Random(2)
    for _ in range(1000):
        a, b = (rng.choices([b"a", b"b", b"c", b"d"], k=rng.randint(0, 14)) for _ in range(2))
        pairs = list(align.shared_lines(a, b, proceed))
        assert all(a[x] == b[y] for x, y in pairs)
        assert all(p[0] < q[0] and p[1] < q[1] for p, q in pairwise(pairs))
        if distance > len(a) + len(b):
            assert len(pairs) == longest_common(a, b)
