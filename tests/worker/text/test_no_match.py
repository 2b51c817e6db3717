"""A failed match says where to look and what differs."""

import random

import pytest

from farhand.protocol.errors import FarhandError

from .support import edit, random_text, refusal

FILLER = "".join(f"# note {n}\n" for n in range(100))
SOURCE = FILLER + "def total(items):\n\tresult = sum(items)  \n\n\treturn result * RATE\nend = 1"


@pytest.mark.parametrize(
    ("old", "words"),
    [
        (
            "def total(items):\n    result = sum(items)",
            "Line 102: indentation differs, tabs against spaces "
            "(the file has 1 tab, old_text has 4 spaces)",
        ),
        ("\t\treturn result", "Line 104: indentation differs (the file has 1 tab, old_text has 2"),
        ("def total(items):\n  ", "Line 102: indentation differs, tabs against spaces"),
        ("return result * rate", "Line 104: case differs"),
        ("return result*RATE", "Line 104: spacing within the line differs"),
        ("return\tresult", "Line 104: spacing within the line differs, tabs against spaces"),
        ("def total ", "Line 101: trailing space differs (old_text ends in 1 space)"),
        ("sum(items)\n\n\tRETURN", "Line 102: trailing space differs (the file has 2 spaces"),
        ("sum(items)\n\treturn result", "Line 103: only the file has a blank line here"),
        (
            "def total(things):\n\tresult = sum(items)",
            "Line 101: the text differs (old_text has: d",
        ),
        ("return result * PRICE", "104: \treturn result * RATE\n"),
        ("end = 1\n", "Line 105: the file ends without the newline"),
        ("RATE\nend = 1\nx\n", "Line 105: the file ends here"),
        ("x\n# note 0\n# note 1\n", "Line 1: the file starts here"),
        ("zzzz qqqq", "Nothing like it is in the file's 105 lines"),
        ("\t\t", "all white space"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_difference_is_named(old, words, ending):
    error = refusal("no_match", SOURCE.replace("\n", ending), (old, "x"))
    assert words in error.message
    assert error.details == {"edit": 0}


@pytest.mark.parametrize(
    ("original", "old", "words"),
    [
        ("hello world\n".encode("utf-32-le"), "hello", "UTF-32"),
        ("日本".encode("shift_jis"), "日本", "`encoding`"),
        ("hello world\n".encode("utf-16-be"), "hello", "UTF-16"),
        ("a\r\ncafé\r\nb".encode("latin-1"), "café\nb", "Line 2 has these letters in Latin-1"),
        ("5 €".encode("cp1252"), "5 €", "Windows-1252"),
        ("café".encode("latin-1"), "caf\ufffd", "U+FFFD"),
        (b"", "a", "empty"),
    ],
)
def test_the_encoding_is_named(original, old, words):
    assert words in refusal("no_match", original, (old, "x")).message


def test_an_edit_that_builds_on_another_is_told_so():
    error = refusal("no_match", "one\n", ("one", "two"), ("two", "three"))
    assert "edits[1].old_text" in error.message and "edits[0].new_text" in error.message


def test_a_repeated_edit_is_told_so():
    error = refusal("no_match", "a\nDEBUG = False\n", ("DEBUG = True", "DEBUG = False"))
    assert "already at line 2" in error.message


def test_the_message_is_short_and_safe_for_a_terminal():
    line = "x" * 100_000 + "\x1b[2J the value is 17 " + "y" * 100_000 + "\n"
    message = refusal("no_match", line * 9, ("the value is 18 " + "y" * 50_000, "")).message
    assert "\\x1b[2J the value is 17" in message
    assert len(message) < 3000


def test_any_miss_gets_an_answer():
    odd = ["\ufb01", "\u2026", "e\u0301", "\u0301", "\ufeff", "\u3000", "İ", "abc", "A", " ", "\t"]
    alphabet = [*map(str.encode, odd), b"\n", b"\r", b"\r\n", b"\xff", b"\xe2", b"\0"]
    rng, shown = random.Random(1), 0
    for _ in range(4000):
        original = random_text(rng, alphabet, 30)
        at = rng.randint(0, len(original))
        try:
            edit(original, (original[at : at + 15] + random_text(rng, alphabet, 3, 1), "new"))
        except FarhandError as error:
            assert len(error.message.encode()) < 3000
            shown += "closest" in error.message
    assert shown > 1000


@pytest.mark.parametrize("wrong", [0, 700, 2999, 5990])
def test_a_difference_in_a_long_line_is_shown_with_its_column(wrong):
    line = "".join(f"{n}," for n in range(100_000, 120_000))
    old = line[70_000:76_000]
    error = refusal("no_match", line, (old[:wrong] + "?" + old[wrong + 1 :], "x"))
    assert f"Line 1, column {70_001 + wrong}: the text differs" in error.message
    assert line[69_980 + wrong : 70_020 + wrong] in error.message
