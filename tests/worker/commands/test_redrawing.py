"""Carriage returns in a command's output."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farhand.worker.commands.output import Tail


def shown(*pieces):
    tail = Tail(redraws=True)
    for piece in pieces:
        tail.add(piece)
    return tail.text()[0]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("10%\r100%\n", "100%\n"),
        ("long text\rnew", "newg text"),
        ("long text\r\x1b[Knew\n", "new\n"),
        ("éé\rx\n", "xé\n"),
        ("windows\r\nlines\r\n", "windows\r\nlines\r\n"),
    ],
)
def test_a_line_ends_as_a_terminal_would_show_it(output, expected):
    assert shown(output.encode()) == expected


@given(st.text("ab\r\né", max_size=30).map(str.encode), st.integers(1, 5))
def test_how_the_output_arrives_makes_no_difference(output, size):
    pieces = [output[start : start + size] for start in range(0, len(output), size)]
    assert shown(*pieces) == shown(output)
