"""The worker's threads on a system without epoll, such as macOS."""

import sys

from tests.support.waiting import wait_until
from tests.support.wire import fails

WITHOUT_EPOLL = """#!/bin/sh
stage=$6
shift 6
exec {python} -I -S -X utf8 -c "import select; del select.epoll; $stage" "$@"
"""


def test_calls_overlap_and_the_worker_ends_with_its_link(sandbox):
    python = sandbox.new_directory() / "python"
    python.write_text(WITHOUT_EPOLL.format(python=sys.executable))
    python.chmod(0o755)
    sandbox.add_host("box", python=python)
    wire = sandbox.connect()
    wire.defaults = {"host": "box"}
    assert "eventpoll" not in wire.call("bash", command="ls -l /proc/$PPID/fd")["stdout"]

    stuck = [wire.send("bash", command="echo; sleep 600", stream=True) for _ in range(5)]
    for call in stuck:
        wire.next_data(call)
    for call in [wire.send("write", path=f"f{n}", content=str(n)) for n in range(100)]:
        wire.wait(call)
    for n in range(100):
        assert wire.call("read", path=f"f{n}")["text"] == str(n)
    wire.call("cancel", id=stuck[0])
    with fails("cancelled"):
        wire.wait(stuck[0])

    def running():
        return [c for c in sandbox.processes().values() if "epoll" in c or "sleep 600" in c]

    assert running()
    sandbox.kill_daemon()
    wait_until(lambda: not running())
