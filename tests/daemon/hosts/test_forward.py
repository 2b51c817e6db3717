"""A forward's effect on its link, on the virtual clock."""

import pytest
import trio

from tests.support.ports import reserve_port
from tests.support.simulation import hangs, takes


@pytest.fixture
def port():
    with reserve_port() as holder:
        yield holder.getsockname()[1]


async def test_a_forward_keeps_its_link_from_idling_out(simulation, autojump_clock, port):
    simulation.configure(idle_timeout=60)
    simulation.server.scripts["forward_probe"] = takes(0, listening=True, network="elsewhere")
    simulation.server.scripts["forward_tunnel"] = hangs
    await simulation.call("forward", port=port).outcome()
    link = simulation.host.current_link()
    await trio.sleep(200)
    assert link.usable
    await simulation.call("forward", port=port, stop=True).outcome()
    await trio.sleep(200)
    assert link.why_closed == "it was idle"


async def test_a_retired_link_is_let_go(simulation, autojump_clock, port):
    simulation.server.scripts["forward_probe"] = takes(0, listening=True, network="elsewhere")
    simulation.server.scripts["forward_tunnel"] = hangs
    await simulation.call("forward", port=port).outcome()
    (link := simulation.host.current_link()).retire()
    await trio.sleep(1)
    assert link.closed and simulation.core.forwards
