"""The scheduler at both ends of a link, on the virtual clock."""

import pytest
import trio

from farhand.protocol import methods, requests
from farhand.worker.contract import copy_operations, operations
from farhand.worker.contract.messages import Context
from tests.support.simulation import NOISE, client, hangs, streams, sudo, takes

MIB = 1 << 20
POOR, HOME, WIDE = (0.2, 500_000), (0.06, 2_500_000), (0.04, 200e6)
BATCH = NOISE * 32
TEXT = b"".join(b"line %d of a log\n" % number for number in range(60_000))


async def connect(simulation, kind, *, as_root=False):
    server = simulation.server
    server.latency, server.bandwidth = kind[0] / 2, kind[1]
    server.scripts |= {
        "job_list": takes(0, jobs=[]),
        "upload_put": takes(0),
        "source_fetch": takes(0, files=[{"data": BATCH, "crc": 0}]),
        "source_stream": streams,
        "bash": sudo(server, wants_password=False) if as_root else hangs,
    }
    return await simulation.host.link(client(), sudo=as_root)


def put(link, data=BATCH):
    return link.start(
        copy_operations.UPLOAD_PUT, copy_operations.Put(operations.Upload("/f", "", 0), data, 0)
    )


async def batches_up(link):
    for call in [put(link) for _ in range(8)]:
        await call.finished()


async def batches_down(link):
    request = copy_operations.Fetch(["/f"], MIB)
    for call in [link.start(copy_operations.SOURCE_FETCH, request) for _ in range(8)]:
        await call.finished()


async def small_frames_up(link):
    for call in [put(link, NOISE[:4000]) for _ in range(500)]:
        await call.finished()


async def stream_down(link):
    call = link.start(copy_operations.SOURCE_STREAM, copy_operations.Stream("/f", 0))
    for _ in range(256):
        await call.next_part()
    call.abandon()


async def slowest_small_call(link, during):
    slowest = 0
    while during.ended_at is None:
        started = trio.current_time()
        await link.ask(methods.JOB_LIST, requests.OnHost())
        slowest = max(slowest, trio.current_time() - started)
    return slowest


@pytest.mark.parametrize("bulk", [batches_up, batches_down, small_frames_up, stream_down])
async def test_a_small_call_passes_bulk_data_that_fills_the_link(simulation, autojump_clock, bulk):
    link = await connect(simulation, POOR)
    began, before = trio.current_time(), link.pipe.bytes
    transfer = simulation.start(bulk, link)
    assert await slowest_small_call(link, transfer) < 2.5 * POOR[0]
    assert link.pipe.bytes - before > 0.85 * POOR[1] * (transfer.ended_at - began)


@pytest.mark.parametrize("caller", ["root", "user"])
async def test_a_small_call_passes_an_upload_on_a_nested_link(simulation, autojump_clock, caller):
    nested = await connect(simulation, POOR, as_root=True)
    link = nested if caller == "root" else simulation.host.current_link()
    began, transfer = trio.current_time(), simulation.start(batches_up, nested)
    assert await slowest_small_call(link, transfer) < 2.5 * POOR[0]
    assert transfer.ended_at - began < 1.2 * 8 * MIB / POOR[1]


async def test_a_wide_link_is_filled_within_a_few_round_trips(simulation, autojump_clock):
    link = await connect(simulation, WIDE)
    began = trio.current_time()
    await batches_up(link)
    assert trio.current_time() - began < 6 * WIDE[0]
    began = trio.current_time()
    await batches_up(link)
    assert trio.current_time() - began < 2.5 * WIDE[0]


async def test_bursts_of_small_calls_soon_go_unhindered(simulation, autojump_clock):
    link, times = await connect(simulation, WIDE), []
    simulation.server.scripts["upload_put"] = takes(0, text=TEXT[:4000].decode())
    for _ in range(3):
        began = trio.current_time()
        for call in [put(link, b"") for _ in range(100)]:
            await call.finished()
        times.append((trio.current_time() - began) / WIDE[0])
        await trio.sleep(1)
    assert max(times[1:]) < 1.1


async def test_a_route_that_grows_longer_is_filled_again(simulation, autojump_clock):
    link = await connect(simulation, (0.01, HOME[1]))
    await batches_up(link)
    simulation.server.latency = 0.15
    await batches_up(link)
    began = trio.current_time()
    await batches_up(link)
    assert trio.current_time() - began < 1.4 * 8 * MIB / HOME[1]


async def test_calls_that_have_not_wholly_left_end_at_once_when_cancelled(
    simulation, autojump_clock
):
    link = await connect(simulation, POOR)
    calls = [put(link) for _ in range(4)]
    await trio.sleep(1)
    for call in calls:
        call.cancel()
    assert [call.ending["error"]["code"] for call in calls] == ["cancelled"] * 4
    await link.ask(methods.JOB_LIST, requests.OnHost())
    assert not simulation.server.calls_of("upload_put")
    assert not link.calls


@pytest.mark.parametrize(("kind", "compressed"), [(HOME, True), (WIDE, False), ((0, 1e9), False)])
async def test_only_a_narrow_link_is_compressed(simulation, autojump_clock, kind, compressed):
    link = await connect(simulation, kind)
    await batches_up(link)
    before = link.pipe.bytes
    await put(link, TEXT).finished()
    assert simulation.server.calls_of("upload_put")[-1].request["data"] == TEXT
    share = (link.pipe.bytes - before) / len(TEXT)
    assert share < 0.2 if compressed else share > 1


async def test_what_carries_another_link_is_not_compressed(simulation, autojump_clock):
    link = await connect(simulation, HOME)
    call = link.start(methods.BASH, requests.Bash(command="sudo"), Context(carries_link=True))
    before = link.pipe.bytes
    call.feed(TEXT)
    await trio.sleep(5)
    assert link.pipe.bytes - before > len(TEXT)
