"""What is kept of a terminal's output draws the same screen as all of it."""

import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from farhand.daemon.methods.screen import render_screen
from farhand.worker.contract.terminal import Unpacker, pack
from farhand.worker.terminals import drawing
from farhand.worker.terminals.drawing import Screens, whole_length

SIZE = 4, 10
PIECES = [b"ab", "日本".encode(), b"\r\n" * 9, b"x\r\n", b"\x1b[2;3H", b"\x1b[H\x1b[2J", b"\x1b[K"]
outputs = st.lists(st.sampled_from([*PIECES, b"\x1b[A", b"\x1b[1m", b"\x1b[6n"]), max_size=60)


def shown(output):
    return trio.run(render_screen, output, SIZE)


def test_the_kept_output_draws_the_same_screen(monkeypatch):
    monkeypatch.setattr(drawing, "_STEP_BYTES", 24)

    @settings(max_examples=300)
    @given(outputs)
    def check(pieces):
        screens = Screens(SIZE)
        for piece in pieces:
            screens.add(piece)
        assert shown(screens.repaint()) == shown(b"".join(pieces))
        assert b"\x1b[6n" not in screens.replay()

    check()


def test_leaving_the_alternate_screen_brings_back_the_usual_one():
    screens = Screens(SIZE)
    screens.add(b"$ vim\r\n\x1b[?1049h\x1b[?1h\x1b[Hfile")
    assert (shown(screens.repaint()).text, screens.wants_application_keys) == ("file", True)
    assert b"$ vim\r\n\x1b[?1049h" in screens.replay()
    screens.add(b"\x1b[?1l\x1b[?1049l$")
    assert (shown(screens.repaint()).text, screens.wants_application_keys) == ("$ vim\n$", False)


def test_what_is_kept_is_bounded():
    screens = Screens(SIZE)
    for _ in range(2000):
        screens.add(b"\x1b[2;2Hframe" * 400)
    assert len(screens.replay()) < 400_000 and screens.current.damaged


@given(outputs, st.data())
def test_output_is_never_cut_within_a_sequence_or_character(pieces, data):
    output = b"".join(pieces)
    cut = data.draw(st.integers(0, len(output)))
    length = whole_length(output[:cut])
    whole = output[:length].decode()
    assert cut - length < 6
    assert "\x1b" not in whole or any(c.isalpha() for c in whole.rpartition("\x1b")[2])


@given(st.lists(st.binary()), st.integers(1, 9))
def test_messages_survive_any_split(keys, size):
    data, unpacker = b"".join(pack(keys=each) for each in keys), Unpacker()
    found = [m for at in range(0, len(data), size) for m in unpacker.feed(data[at : at + size])]
    assert found == [{"keys": each} for each in keys]
