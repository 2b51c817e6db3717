"""Real workers behind a narrow relay. The scheduler's timing is tested on the virtual clock."""

import random

from tests.support.connecting import both_transports
from tests.support.waiting import wait_until
from tests.support.wire import fails

TEXT = "".join(f"line {number} of a log\n" for number in range(100_000))


def narrow_host(sandbox, **options):
    host = sandbox.add_host("box", delay=0.01, **options)
    host.relay.narrow(16e6)
    wire = sandbox.connect()
    wire.call("login", host="box")
    return host, wire


@both_transports
def test_data_is_compressed_both_ways(sandbox, transport):
    host, wire = narrow_host(sandbox, transport=transport)
    before = host.relay.bytes
    wire.call("write", host="box", path="log", content=TEXT)
    wire.call("copy", host="box", path="log", to_host="local", to=str(sandbox.home / "log"))
    assert (sandbox.home / "log").read_text() == TEXT
    assert host.relay.bytes - before < len(TEXT) / 2


def test_a_cancelled_copy_leaves_no_fence_and_nothing_more_to_send(sandbox):
    host, wire = narrow_host(sandbox)
    tree = sandbox.new_directory()
    for number in range(100):
        (tree / str(number)).write_bytes(random.Random(number).randbytes(200_000))
    for source, destination in ("local", "box"), ("box", "local"):
        target, before = sandbox.new_directory() / "copy", host.relay.bytes
        ends = {"host": source, "to_host": destination}
        copy = wire.send("copy", path=str(tree), to=str(target), recursive=True, **ends)
        wait_until(lambda: host.relay.bytes - before > 400_000)  # noqa: B023
        assert wire.call("bash", host="box", command="echo passed")["stdout"] == "passed\n"
        wire.call("cancel", id=copy)
        with fails("cancelled"):
            wire.wait(copy)
        assert wire.call("fences")["fences"] == []
        # Large frames take their turn after whatever the copy has left to send.
        wire.call("write", host="box", path="after", content=random.Random(0).randbytes(1 << 20))
        wire.call("copy", host="box", path="after", to_host="local", to=str(target.parent))
        assert host.relay.bytes - before < 12e6
