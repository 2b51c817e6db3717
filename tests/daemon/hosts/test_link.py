"""Keepalives and credit, on the virtual clock."""

from itertools import pairwise

import pytest
import trio

from farhand.protocol import methods, requests
from tests.support.simulation import Server, client, hangs, streams, takes

MIB = 1 << 20


@pytest.mark.parametrize(("settings", "seconds"), [({}, 40), ({"dead_after": 8}, 8)])
async def test_a_host_that_leaves_a_ping_unanswered_is_closed(
    simulation, autojump_clock, settings, seconds
):
    simulation.configure(**settings)
    simulation.server.scripts["bash"] = hangs
    command = simulation.call("bash", command="make")
    await trio.sleep(1)
    simulation.server.silent = True
    assert await command.ending() == ("outcome_unknown", seconds / 4 + seconds)
    assert f"silent for {seconds} s" in (await command.outcome()).message


@pytest.mark.parametrize("begins", [1, 9.9, 10.1])
async def test_any_stall_shorter_than_dead_after_is_survived(simulation, autojump_clock, begins):
    simulation.server.scripts["job_list"] = takes(100, jobs=[])
    call = simulation.call("job_list")
    await trio.sleep(begins)
    simulation.server.stalled_until = begins + 39
    assert await call.ending() == ("ok", 100)
    assert len(simulation.server.logins) == 1


async def test_a_slow_host_is_kept_while_pings_wait_behind_its_output(simulation, autojump_clock):
    server = simulation.server
    server.latency, server.bandwidth, server.scripts["bash"] = 0.1, 4 * MIB, streams
    link = await simulation.host.link(client())
    simulation.call("bash", command="yes", stream=True)
    await trio.sleep(4)
    server.bandwidth = 8192  # What is on its way then takes minutes.
    await trio.sleep(250)
    pings = server.arrivals("host_ping")
    assert max(later - earlier for earlier, later in pairwise(pings)) > 60
    assert link.usable


async def test_bulk_data_on_a_lane_is_life_for_its_login(simulation, autojump_clock):
    server, other = simulation.server, Server(simulation.tasks)
    other.bandwidth, other.scripts["bash"] = 50_000, streams
    first = await simulation.host.link(client())
    lane = await simulation.new_host(other).link(client())
    lane.run_beside(first)
    server.silent = True
    stream = lane.start(methods.BASH, requests.Bash(command="yes"))
    while trio.current_time() < 100:
        await stream.next_part()
    assert first.usable
    await trio.sleep(70)  # The lane's pings alone say nothing of the first worker.
    assert (first.usable, lane.usable) == (False, True)


@pytest.mark.parametrize(("settings", "closed_at"), [({}, 610), ({"idle_timeout": 4}, 6)])
async def test_an_idle_link_closes_at_the_first_ping_past_idle_timeout(
    simulation, autojump_clock, settings, closed_at
):
    simulation.configure(**settings)
    link = await simulation.host.link(client())
    await trio.sleep(1000)
    assert (link.why_closed, link.pipe.closed_at) == ("it was idle", closed_at)
    assert not simulation.host.busy


async def test_a_link_that_was_prompted_for_stays_open_when_idle(simulation, autojump_clock):
    simulation.server.question = "Password: "
    link = await simulation.host.link(client(types_after=1))
    await trio.sleep(2000)
    assert link.usable


@pytest.mark.parametrize(("begins", "lasts"), [(0, 1005), (595, 0)])
async def test_idle_time_counts_from_the_last_use(simulation, autojump_clock, begins, lasts):
    simulation.server.scripts["job_list"] = takes(lasts, jobs=[])
    link = await simulation.host.link(client())
    await trio.sleep(begins)
    assert await simulation.call("job_list", timeout=2000).ending() == ("ok", begins + lasts)
    await trio.sleep(1000)
    assert link.pipe.closed_at == begins + lasts + 605


async def test_a_stream_that_nobody_reads_stops_until_it_is_read(simulation, autojump_clock):
    simulation.server.scripts["bash"] = streams
    link = await simulation.host.link(client())
    stream = link.start(methods.BASH, requests.Bash(command="yes"))
    await trio.sleep(100)
    [sender] = simulation.server.calls_of("bash")
    assert sender.sent_bytes == pytest.approx(MIB, rel=0.01)
    for _ in range(16):  # half of the window
        await stream.next_part()
    await trio.sleep(100)
    assert sender.sent_bytes == pytest.approx(1.5 * MIB, rel=0.03)
