"""Who gets a lock, and when, on the virtual clock."""

import math

import trio

from farhand.daemon.mutations.locks import LockTable

SHARED, EXCLUSIVE = False, True


async def grant_times(*wanted, giving_up=None):
    """Claims arrive a second apart, and each holds its keys for 10 s.

    `giving_up` has the time at which a claim is cancelled, by its place in line.
    """
    table, times = LockTable(), [None] * len(wanted)

    async def hold(place, keys):
        await trio.sleep(place)
        claim = table.claim()
        with trio.move_on_at((giving_up or {}).get(place, math.inf)):
            claim.want(keys)
            await claim.wait()
            times[place] = trio.current_time()
            await trio.sleep(10)
        claim.release()

    with trio.fail_after(1000):
        async with trio.open_nursery() as nursery:
            for place, keys in enumerate(wanted):
                nursery.start_soon(hold, place, keys)
    assert len(table) == 0
    return times


async def test_a_key_is_granted_in_the_order_asked(autojump_clock):
    assert await grant_times(*[{"a": EXCLUSIVE}] * 4) == [0, 10, 20, 30]


async def test_shared_claims_and_other_keys_do_not_wait(autojump_clock):
    assert await grant_times({"a": SHARED}, {"a": SHARED}, {"b": EXCLUSIVE}) == [0, 1, 2]


async def test_later_shared_claims_do_not_starve_an_exclusive_one(autojump_clock):
    times = await grant_times({"a": SHARED}, {"a": EXCLUSIVE}, {"a": SHARED}, {"a": SHARED})
    assert times == [0, 10, 20, 20]


async def test_a_claim_on_two_keys_is_not_overtaken_on_the_free_one(autojump_clock):
    both = {"a": EXCLUSIVE, "b": EXCLUSIVE}
    assert await grant_times({"a": EXCLUSIVE}, both, {"b": EXCLUSIVE}) == [0, 10, 20]


async def test_a_cancelled_waiter_lets_those_behind_it_through_at_once(autojump_clock):
    times = await grant_times({"a": SHARED}, {"a": EXCLUSIVE}, {"a": SHARED}, giving_up={1: 5})
    assert times == [0, None, 5]
