"""A file that another program never stops appending to, as with a log."""

import threading
from contextlib import contextmanager

import pytest

from tests.support.wire import fails


@contextmanager
def growing(path):
    stop = threading.Event()

    def append():
        while not stop.wait(0.001):
            log.write(b"line\n")

    with path.open("ab", buffering=0) as log:
        writer = threading.Thread(target=append)
        writer.start()
        try:
            yield
        finally:
            stop.set()
            writer.join()


@pytest.fixture
def far(sandbox):
    """With only sh, two looks at a file are a round trip apart."""
    host = sandbox.add_host("box", busybox=True, delay=0.005)
    wire = sandbox.connect()
    wire.defaults = {"host": "box", "timeout": 8}
    return host.home, wire


def test_it_can_be_renamed_and_removed(far):
    home, wire = far
    with growing(home / "log"):
        wire.call("rename", path="log", to="log.1")
        assert [path.name for path in home.glob("log*")] == ["log.1"]
        wire.call("remove", path="log.1")
    assert list(home.glob("log*")) == []


def test_a_write_gives_up_and_says_why(far):
    home, wire = far
    with growing(home / "log"), fails("busy"):
        wire.call("write", path="log", content="new")
    assert set((home / "log").read_text().split()) == {"line"}
    assert list(home.glob(".farhand*")) == []
