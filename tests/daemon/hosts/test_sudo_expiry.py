"""How long a worker under sudo lasts, and whom it serves, on the virtual clock."""

import pytest
import trio

from farhand.protocol import methods, requests
from tests.support.simulation import client, sudo, takes


def elevate(simulation, context, *, wants_password=True, **more):
    simulation.server.scripts["bash"] = sudo(
        simulation.server, wants_password=wants_password, **more
    )
    return simulation.start(simulation.host.link, context, sudo=True).outcome()


@pytest.mark.parametrize(("settings", "seconds"), [({}, 300), ({"sudo_timeout": 45}, 45)])
async def test_a_password_holds_for_sudo_timeout_however_it_is_used(
    simulation, autojump_clock, settings, seconds
):
    simulation.configure(**settings)
    link = await elevate(simulation, client(types_after=100))
    await trio.sleep(seconds - 0.01)
    assert await elevate(simulation, client()) is link
    await trio.sleep(0.02)
    assert link.closed
    assert (await elevate(simulation, client())).code == "auth_required"


async def test_a_password_serves_only_its_owner_until_it_is_shared(simulation, autojump_clock):
    link = await elevate(simulation, client("owner", types_after=1))
    assert (await elevate(simulation, client("other"))).code == "auth_required"
    link.share()
    assert await elevate(simulation, client("other")) is link


async def test_a_call_that_is_running_outlasts_the_password(simulation, autojump_clock):
    simulation.server.scripts["job_list"] = takes(400, jobs=[])
    link = await elevate(simulation, client(types_after=1))
    call = simulation.start(link.ask, methods.JOB_LIST, requests.OnHost())
    await trio.sleep(301)
    assert (await elevate(simulation, client())).code == "auth_required"
    assert await call.outcome() == {"jobs": []}
    assert link.closed


async def test_approval_with_nothing_typed_counts_as_a_password(simulation, autojump_clock):
    approval = {"wants_password": False, "wants_approval": True}
    link = await elevate(simulation, client("owner", types_after=1), **approval)
    assert (await elevate(simulation, client("agent"), **approval)).code == "auth_required"
    await trio.sleep(301)
    assert link.closed


@pytest.mark.parametrize("types_after", [None, 1])
async def test_sudo_with_no_password_serves_all_and_does_not_expire(
    simulation, autojump_clock, types_after
):
    link = await elevate(simulation, client("first", types_after=types_after), wants_password=False)
    await trio.sleep(500)
    assert await elevate(simulation, client("second")) is link
