"""A host's output as a screen, with tmux as the oracle, and as plain lines."""

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from farhand.daemon.methods import screen
from farhand.daemon.methods.screen import render_screen
from farhand.protocol.errors import FarhandError
from farhand.worker.commands.plain_text import plain_text
from tests.support.programs import program
from tests.support.waiting import wait_until

ROWS = "1\r\n2\r\n3\r\n4"
sequences = st.builds(
    "\x1b[{}{}{}".format,
    st.sampled_from(["", "", "?", ">"]),
    st.sampled_from(["", "0", "3", "7", "2;3", "99999", "9" * 5000, ";", "1:2", "1 "]),
    st.sampled_from([chr(code) for code in range(0x40, 0x7F)]),
)
others = st.sampled_from(
    [*"\x1b\r\n\b\t\x0e\x9b日\u0301\ufe0fa", "\x1b7", "\x1b8", "\x1bM", "\x1b]"]
)
noise = st.lists(sequences | others | st.text(max_size=12), max_size=30).map("".join)


@pytest.mark.parametrize(
    "output",
    [
        f"{ROWS}\x1b[2S",
        f"{ROWS}\x1b[2;3r\x1b[T",
        "1\r\n\r\n3\x1b[H\x1b[M",
        "=\x1b[5b|",
        "123456789日本",
        "a\x1b[>4;2m\x1b[?4m\x1b[4:3m\x1bPzz\x1b\\\x1b]0;title\x07\x1b[2 qb",
        "ab\x1b7\r\ncd\x1b8e\x1b8f\x1bEg",
    ],
)
def test_the_screen_is_what_tmux_shows(shared_sandbox, output):
    (file := shared_sandbox.new_directory() / "output").write_bytes(f"{output}END".encode())
    tmux = program("tmux"), "-u", "-f", "/dev/null", "-S", file.with_name("socket")
    shared_sandbox.execute(*tmux, "new", "-d", "-x10", "-y4", f"cat {file}; read _", check=True)

    def captured():
        text = shared_sandbox.execute(*tmux, "capture-pane", "-p", check=True).stdout.decode()
        return "END" in text.replace("\n", "") and text

    expected = wait_until(captured).rstrip("\n")
    shared_sandbox.execute(*tmux, "kill-server", check=True)
    assert trio.run(render_screen, file.read_bytes(), (4, 10)).text == expected


@settings(max_examples=500)
@given(noise, st.integers(1, 4), st.integers(1, 9))
def test_any_output_gives_text_without_controls(output, rows, columns):
    text, (row, column) = trio.run(render_screen, output.encode(), (rows, columns))
    assert text.count("\n") < rows and 1 <= row <= rows and 1 <= column <= columns
    for shown in text, plain_text(output.encode(), columns), plain_text(output.encode()):
        assert not set(shown) & set("\x1b\r\b\x07\x9b")


async def test_costly_output_is_given_up_and_lets_other_tasks_run(monkeypatch):
    monkeypatch.setattr(screen, "_MAX_SECONDS", 0.1)
    turns = 0

    async def count_turns():
        nonlocal turns
        while True:
            turns += 1
            await trio.lowlevel.checkpoint()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(count_turns)
        with pytest.raises(FarhandError, match="too long"):
            await render_screen(b"x\x1b[999b" * 100_000, (200, 1000))
        nursery.cancel_scope.cancel()
    assert turns > 2


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("\x1b[?2004h\x1b]0;title\x07$ \x1b[1mls\x1b[m\r\n", "$ ls\n"),
        ("10%\r100%\r\x1b[Kdone\r\n", "done\n"),
        ("$ 日本\b\b  \b\bx\x1b[K", "$ 日x"),
        (">>> a\x1b[5D>>> ab\x1b[6D>>> abc", ">>> abc"),
        ("one 1%\r\ntwo 1%\r\n\x1b[2Aone 9%\r\ntwo 9%\r\n", "one 9%\ntwo 9%\n"),
        ("0123456789 \rabc\r\n", "0123456789abc\n"),
    ],
)
def test_plain_text_is_what_was_left_to_read(output, text):
    assert plain_text(output.encode(), 10) == text
