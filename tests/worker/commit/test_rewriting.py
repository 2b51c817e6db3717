"""What other programs append while a file is rewritten in place."""

import os

from hypothesis import given
from hypothesis import strategies as st

from farhand.worker.commit.rewriting import Outpaced, Rewriter
from farhand.worker.system.native import NativeFile, NativeSystem


class Logged(NativeFile):
    """Before each operation, another program appends the next of `lines`."""

    def __init__(self, path, lines):
        self.lines, self.appended = list(lines), b""
        super().__init__(str(path), os.O_RDWR)

    def __getattribute__(self, name):
        if name in ("read", "write", "extend", "shorten", "sync") and self.lines:
            self.appended += self.lines[0]
            with open(self.path, "ab") as log:
                log.write(self.lines.pop(0))
        return super().__getattribute__(name)


@given(st.binary(), st.binary(), st.lists(st.just(b"") | st.binary(), max_size=20))
def test_every_append_follows_the_content(tmp_path_factory, old, new, lines):
    directory, system = tmp_path_factory.mktemp("log"), NativeSystem()
    for name, content in {"log": old, "old": old, "new": new}.items():
        (directory / name).write_bytes(content)
    with Logged(directory / "log", lines) as file:
        rewriter, expected = Rewriter(file, len(old), 0o644), new
        try:
            with system.open(f"{directory}/new") as source:
                rewriter.put(source)
        except Outpaced:
            assert len(new) < len(old)
            with system.open(f"{directory}/old") as source:
                rewriter.put(source)
            expected = old
    assert (directory / "log").read_bytes() == expected + file.appended
