"""Keepalives and credit, on the virtual clock."""

import pytest
import trio

from farhand.protocol import methods, requests
from tests.support.simulation import client, hangs, streams, takes

MIB = 1 << 20


@pytest.mark.parametrize(("settings", "seconds"), [({}, 40), ({"dead_after": 8}, 8)])
async def test_a_silent_host_is_closed_at_dead_after(simulation, autojump_clock, settings, seconds):
    simulation.configure(**settings)
    simulation.server.scripts["bash"] = hangs
    command = simulation.call("bash", command="make")
    await trio.sleep(1)
    simulation.server.silent = True
    assert await command.ending() == ("outcome_unknown", seconds)
    assert f"silent for {seconds} s" in (await command.outcome()).message


async def test_a_slow_host_is_kept_while_pings_wait_behind_its_output(simulation, autojump_clock):
    server = simulation.server
    server.scripts["bash"] = streams
    link = await simulation.host.link(client())
    await trio.sleep(1)
    server.bandwidth = 4096  # The first window of output then takes over 256 s.
    link.start(methods.BASH, requests.Bash(command="yes"))
    await trio.sleep_until(250)
    assert server.arrivals("host_ping") == pytest.approx([0, 10], abs=0.1)
    assert link.usable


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
