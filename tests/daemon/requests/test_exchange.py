"""The order of pipelined mutations, and a call's input window, on the virtual clock."""

import pytest
import trio

from farhand.daemon.requests.exchange import MAX_INPUT_BYTES, Turn
from farhand.daemon.server.dispatch import perform
from farhand.protocol.errors import FarhandError
from tests.support.simulation import hangs, takes

PIECE = bytes(256 << 10)


def pipeline(simulation, *paths):
    """Mutations in the order that a connection sent them. Each takes the host 10 s."""
    simulation.server.scripts["mkdir"] = takes(10, path="/made")
    exchanges, turn = [simulation.exchange("mkdir", path=path) for path in paths], None
    for exchange in exchanges:
        exchange.turn = turn = Turn(turn)
    return exchanges


async def run_last_first(simulation, exchanges):
    """Start their tasks a second apart, in the worst order. The endings are in the order sent."""
    calls = []
    for exchange in reversed(exchanges):
        calls.insert(0, simulation.start(perform, exchange))
        await trio.sleep(1)
    return [await call.ending() for call in calls]


async def test_mutations_of_one_file_run_in_the_order_sent(simulation, autojump_clock):
    endings = await run_last_first(simulation, pipeline(simulation, "/a", "/a", "/a"))
    assert endings == [("ok", 12), ("ok", 22), ("ok", 32)]


async def test_a_mutation_does_not_wait_for_that_of_another_file(simulation, autojump_clock):
    endings = await run_last_first(simulation, pipeline(simulation, "/a", "/a", "/b"))
    assert endings == [("ok", 12), ("ok", 22), ("ok", 12)]


async def test_a_cancelled_mutation_does_not_let_a_later_one_overtake(simulation, autojump_clock):
    exchanges = pipeline(simulation, "/a", "/a", "/a")
    exchanges[1].stop()
    endings = await run_last_first(simulation, exchanges)
    assert endings == [("ok", 12), ("cancelled", 1), ("ok", 22)]


async def test_input_runs_one_window_ahead_of_the_command(simulation, autojump_clock):
    async def reads_a_piece_each_second(call):
        while True:
            await trio.sleep(1)
            await call.read()

    simulation.server.scripts["bash"] = reads_a_piece_each_second
    exchange, acknowledged = simulation.exchange("bash", command="cat", input=True), []
    for _ in range(8):
        exchange.inbox.put(PIECE, False, lambda: acknowledged.append(trio.current_time()))
    simulation.start(perform, exchange)
    await trio.sleep(10)
    assert acknowledged == [0, 0, 0, 0, 1, 2, 3, 4]


async def test_input_that_nobody_reads_is_refused_at_the_limit(simulation, autojump_clock):
    simulation.server.scripts["bash"] = hangs
    exchange = simulation.exchange("bash", command="sleep 99", input=True)
    simulation.start(perform, exchange)
    for _ in range(5 + MAX_INPUT_BYTES // len(PIECE)):
        exchange.inbox.put(PIECE, False, lambda: None)
        await trio.sleep(1)
    assert simulation.server.calls_of("bash")[0].input_bytes == 5 * len(PIECE)
    with pytest.raises(FarhandError, match="input are unanswered"):
        exchange.inbox.put(b"x", False, lambda: None)
