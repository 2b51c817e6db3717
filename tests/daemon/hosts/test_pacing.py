"""The window of a transfer, on the virtual clock."""

import math

import pytest
import trio

from farhand.daemon.hosts.pacing import Pacer
from tests.support.simulation import client, streams

MIB = 1 << 20
ROUND_TRIP = 0.125


@pytest.mark.parametrize("bandwidth", [2 * MIB, 6 * MIB])
async def test_a_download_fills_the_link(simulation, autojump_clock, bandwidth):
    server = simulation.server
    server.latency, server.scripts["bash"] = ROUND_TRIP / 2, streams
    await simulation.host.link(client())
    await trio.sleep(1)  # The first ping measures the round trip.
    server.bandwidth = bandwidth
    simulation.call("bash", command="yes", stream=True)
    await trio.sleep(2)
    [sender] = server.calls_of("bash")
    before = sender.sent_bytes
    await trio.sleep(2)
    assert sender.sent_bytes - before == pytest.approx(2 * bandwidth, rel=0.1)


async def windows(pacer, round_trips, bandwidth):
    """The window after each round trip, in MiB, for a sender that keeps it full."""
    pacer.delivered(0, ROUND_TRIP)
    seen = []
    for _ in range(round_trips):
        await trio.sleep(ROUND_TRIP)
        pacer.delivered(min(pacer.window, bandwidth * ROUND_TRIP), ROUND_TRIP)
        seen.append(pacer.window / MIB)
    return seen


async def test_the_window_at_least_doubles_each_round_trip_up_to_its_limit(autojump_clock):
    seen = await windows(Pacer(), 6, math.inf)
    assert all(size >= least for size, least in zip(seen, [2, 4, 8, 16], strict=False))
    assert seen[4:] == [24, 24]


async def test_the_window_grows_though_each_acknowledgement_is_delayed(autojump_clock):
    pacer, round_trip = Pacer(), 0.04
    pacer.delivered(0, round_trip)
    for _ in range(6):
        await trio.sleep(round_trip + 0.044)
        pacer.delivered(pacer.window, round_trip)
    assert pacer.window == 24 * MIB


async def test_the_window_shrinks_by_quarters_down_to_its_limit(autojump_clock):
    assert await windows(Pacer(), 6, 1000) == [0.75, 0.75**2, 0.5, 0.5, 0.5, 0.5]


async def test_a_pause_between_transfers_does_not_shrink_the_window(autojump_clock):
    pacer = Pacer()
    [before] = await windows(pacer, 1, 8 * MIB)
    await trio.sleep(60)
    pacer.restart()
    pacer.delivered(1000, ROUND_TRIP)
    assert pacer.window / MIB == before
