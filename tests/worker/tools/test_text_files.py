"""Other encodings, binary files, long lines and last lines, on every kind of host."""

import pytest

from tests.support.wire import edit, fails


@pytest.mark.parametrize("agent", [False, True])
def test_text_that_lost_bytes_is_not_written_back(remote, agent):
    path, wire = remote.dir / "f", remote.connect(agent=agent)
    path.write_bytes(b"caf\xe9\n")
    page = wire.call("read", path="f")
    assert (page["text"], page["undecodable"]) == ("caf\ufffd\n", True)
    for writer, content in (wire, page["text"]), (wire, "café\n"), (remote.wire, page["text"]):
        with fails("invalid_request") as error:
            writer.call("write", path="f", content=content, if_version=page["version"])
        assert "`encoding`" in error.message
    with fails("invalid_request"):
        wire.call("write", path="f", content=page["text"])
    assert path.read_bytes() == b"caf\xe9\n"

    page = wire.call("read", path="f", encoding="latin-1")
    assert (page["text"], "undecodable" in page) == ("café\n", False)
    with fails("invalid_request"):
        wire.call("write", path="f", content="café Bern\n")
    wire.call("write", path="f", content="café Bern\n", encoding=page["encoding"])
    with fails("invalid_request"):
        edit(wire, "f", "Bern", "Zürich")
    edit(wire, "f", "Bern", "Zürich", encoding="latin-1")
    assert path.read_bytes() == b"caf\xe9 Z\xfcrich\n"
    wire.call("write", path="f", content="café\n", encoding="utf-8")
    wire.call("write", path="f", content="thé\n")
    assert path.read_text() == "thé\n"


def test_exact_bytes_replace_a_file_in_any_encoding(remote):
    path = remote.dir / "f"
    path.write_bytes(b"caf\xe9\n")
    remote.wire.call("read", path="f")
    remote.wire.call("write", path="f", content=b"th\xe9\n")
    assert path.read_bytes() == b"th\xe9\n"
    editor = remote.connect()
    version = editor.call("read", path="f", stream=True)["version"]
    editor.call("write", path="f", content="thé\n", if_version=version)
    assert path.read_text() == "thé\n"


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
def test_utf16_with_a_mark_is_text_and_stays_utf16(remote, codec):
    path, agent = remote.dir / "f", remote.connect(agent=True)
    path.write_bytes("\ufeffsize = 5\r\né\r\n".encode(codec))
    page = agent.call("read", path="f")
    assert (page["text"], page["encoding"], page["lines"]) == ("size = 5\r\né\r\n", "utf-16", 2)
    edit(agent, "f", "5", "10")
    assert path.read_bytes() == "\ufeffsize = 10\r\né\r\n".encode(codec)
    for text in "one", "two":
        agent.call("write", path="f", content=text)
        assert path.read_bytes() == f"\ufeff{text}".encode(codec)


def test_large_content_is_converted_too(remote):
    remote.wire.call("write", path="f", content="é" * 1_500_000, encoding="latin-1")
    assert (remote.dir / "f").read_bytes() == b"\xe9" * 1_500_000
    assert [path.name for path in remote.dir.iterdir()] == ["f"]


def test_a_binary_file_gives_its_size_and_no_text(remote):
    (remote.dir / "f").write_bytes(b"\x7fELF\2\1\1\0\xff" * 1000)
    result = remote.wire.call("read", path="f")
    assert (result["binary"], result["size"], "text" in result) == (True, 9000, False)


def test_a_file_of_one_long_line_is_read_in_parts_and_can_then_be_written(remote):
    line, agent = "".join(f"é{n}," for n in range(18_000)), remote.connect(agent=True)
    (remote.dir / "f").write_text(line)
    text, column = "", 1
    while column:
        with fails("stale"):
            agent.call("write", path="f", content="x")
        page = agent.call("read", path="f", column=column)
        text, column = text + page["text"], page.get("next_column")
    assert text == line
    agent.call("write", path="f", content="x")


@pytest.mark.parametrize(("lines", "first"), [(10, 8), (800_000, -3)])
def test_a_negative_offset_counts_from_the_end(remote, lines, first):
    (remote.dir / "f").write_text("".join(f"{n + 1}\n" for n in range(lines)))
    page = remote.wire.call("read", path="f", offset=-3, limit=2)
    assert page["text"] == f"{lines - 2}\n{lines - 1}\n"
    assert (page["first_line"], page["next_offset"]) == (first, first + 2)


def test_the_commands_take_an_encoding_and_a_negative_offset(sandbox):
    def farhand(*words, **options):
        return sandbox.run(*words, check=True, **options).stdout

    farhand("write", "f", "--encoding", "shift_jis", input="a\n表\\\n".encode())
    farhand("edit", "f", "--encoding", "shift_jis", "--old", "\\", "--new", "/", "--all")
    assert farhand("read", "f", "--offset", "-1") == "表/\n".encode("shift_jis")
    assert farhand("read", "f", "--encoding", "shift_jis") == "a\n表/\n".encode()
    wrong = sandbox.run("read", "f", "--encoding", "ascii")
    assert (wrong.returncode, b"not valid ascii" in wrong.stderr) == (1, True)
