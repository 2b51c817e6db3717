"""macOS removes regular files from /tmp once they are three days old, and leaves sockets."""

from farhand.daemon import instance
from tests.support.waiting import wait_until


def test_the_daemon_outlives_a_sweep_and_can_still_be_stopped(sandbox):
    assert sandbox.run("daemon", "--start").returncode == 0
    pid = instance.holder(str(sandbox.socket))
    assert pid is not None
    for path in sandbox.socket.parent.iterdir():
        if path.is_file():
            path.unlink()
    wait_until(lambda: instance.holder(str(sandbox.socket)) == pid)
    assert sandbox.run("daemon", "--stop").returncode == 0
    assert not instance.is_running(str(sandbox.socket))
