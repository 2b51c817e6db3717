"""Calls that lose their link, time out or are cancelled, on the virtual clock."""

import math
from itertools import pairwise

import pytest
import trio

from farhand.daemon.server.dispatch import perform
from farhand.protocol.errors import FarhandError
from tests.support.simulation import NOISE, client, hangs, streams, takes

JOB = {"job": "build", "command": "make", "state": "exited", "exit_code": 0, "started": 0}


@pytest.mark.parametrize(
    ("method", "params", "sent_at", "ending"),
    [
        ("read", {"path": "/a"}, [0, 1, 2], ("unreachable", 3)),
        ("stat", {"path": "/a"}, [0, 1, 2], ("unreachable", 3)),
        ("bash", {"command": "make"}, [0], ("outcome_unknown", 1)),
    ],
)
async def test_a_lost_read_is_sent_twice_more_and_a_lost_command_never(
    simulation, autojump_clock, method, params, sent_at, ending
):
    async def loses_the_link(call):
        await trio.sleep(1)
        simulation.server.cut()
        await trio.sleep_forever()

    simulation.server.scripts[method] = loses_the_link
    assert await simulation.call(method, **params).ending() == ending
    assert simulation.server.arrivals(method) == sent_at


async def test_a_patient_call_backs_off_to_a_try_each_five_seconds(simulation, autojump_clock):
    server = simulation.server
    server.scripts["job_wait"] = takes(2, **JOB)
    call = simulation.call("job_wait", job="build")
    await trio.sleep(1)
    server.go_down()
    await trio.sleep_until(200)
    server.refusal = None
    assert await call.ending() == ("ok", pytest.approx(204.35))
    pauses = [later - earlier for earlier, later in pairwise([1, *server.logins[1:]])]
    assert pauses == pytest.approx([0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2] + [5] * 39)


async def test_a_patient_call_gives_up_at_a_refused_login(simulation, autojump_clock):
    simulation.server.scripts["job_wait"] = hangs
    call = simulation.call("job_wait", job="build")
    await trio.sleep(1)
    simulation.server.refusal = FarhandError("auth_required", "the key was refused")
    simulation.server.cut()
    assert await call.ending() == ("auth_required", 1.05)


@pytest.mark.parametrize(
    ("method", "params", "seconds"),
    [
        ("ls", {}, 120),
        ("mkdir", {"path": "/a"}, 120),
        ("ls", {"timeout": 500}, 500),
        ("ls", {"stream": True, "timeout": 7}, 7),
        ("bash", {"command": "make", "timeout": 7}, 7),
    ],
)
async def test_a_call_times_out_with_connecting_included(
    simulation, autojump_clock, method, params, seconds
):
    simulation.server.login_seconds, simulation.server.scripts[method] = 3, hangs
    assert await simulation.call(method, **params).ending() == ("timeout", seconds)
    assert simulation.server.calls_of(method)[0].context["timeout"] == seconds - 3


@pytest.mark.parametrize(
    ("method", "params"),
    [("bash", {"command": "make"}), ("job_wait", {"job": "build"}), ("ls", {"stream": True})],
)
async def test_commands_waits_and_streams_have_no_default_timeout(
    simulation, autojump_clock, method, params
):
    simulation.server.scripts[method] = hangs
    call = simulation.call(method, **params)
    await trio.sleep(1000)
    assert call.ended_at is None
    assert simulation.server.calls_of(method)[0].context["timeout"] is None


async def test_a_link_that_is_silent_after_a_timeout_is_not_used_again(simulation, autojump_clock):
    link = await simulation.host.link(client())
    await trio.sleep(1)
    simulation.server.silent = True
    assert await simulation.call("ls", timeout=2).ending() == ("timeout", 3.4)
    assert link.pipe.closed_at == 3.4


async def cancel_after(simulation, seconds, method, **params):
    exchange = simulation.exchange(method, **params)
    call = simulation.start(perform, exchange)
    await trio.sleep(seconds)
    exchange.stop()
    return await call.ending()


async def assert_nothing_is_left(simulation):
    """The one link that a call may leave open has no calls, and takes the last task with it."""
    await trio.sleep(1)
    for link in simulation.host.workers.links:
        assert link.calls == 0
        link.close("the test is over")
    await trio.sleep(1)
    assert all(pipe.ended for pipe in simulation.server.pipes)
    assert simulation.tasks.child_tasks == set()
    assert (len(simulation.core.locks), simulation.core.running) == (0, {})
    assert simulation.core.journal.execute("SELECT name FROM pending") == []


@pytest.mark.parametrize("slow", ["login_seconds", "latency"])
async def test_cancelling_while_connecting_leaves_nothing(simulation, autojump_clock, slow):
    setattr(simulation.server, slow, math.inf)
    assert await cancel_after(simulation, 1, "mkdir", path="/a") == ("cancelled", 1)
    await assert_nothing_is_left(simulation)


async def test_cancelling_while_sending_a_write_leaves_nothing(simulation, autojump_clock):
    simulation.server.scripts["write"] = hangs
    await simulation.host.link(client())
    simulation.server.bandwidth = 1 << 18
    ending = await cancel_after(simulation, 1, "write", path="/a", content=NOISE * 32)
    # The host never had the whole call, so it need not be asked whether anything changed.
    assert ending == ("cancelled", pytest.approx(1, abs=0.01))
    assert not simulation.server.calls_of("write")
    await assert_nothing_is_left(simulation)


async def test_cancelling_while_receiving_leaves_nothing(simulation, autojump_clock):
    server = simulation.server
    server.bandwidth, server.scripts["bash"] = 8 << 20, streams
    code, _ = await cancel_after(simulation, 1, "bash", command="yes", stream=True, input=True)
    assert code == "cancelled"
    assert server.calls_of("bash")[0].scope.cancelled_caught
    await assert_nothing_is_left(simulation)


async def test_cancelling_while_waiting_for_a_lock_leaves_nothing(simulation, autojump_clock):
    simulation.server.scripts["mkdir"] = takes(10, path="/a")
    holder = simulation.call("mkdir", path="/a")
    await trio.sleep(1)
    assert await cancel_after(simulation, 1, "mkdir", path="/a") == ("cancelled", 2)
    assert await holder.ending() == ("ok", 10)
    assert simulation.server.arrivals("mkdir") == [0]
    await assert_nothing_is_left(simulation)
