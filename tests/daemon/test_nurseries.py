"""A request whose tasks fail side by side reports one error, and hides no fault."""

import pytest
import trio

from farhand.daemon.nurseries import open_nursery_with_one_error
from farhand.protocol.errors import FarhandError


async def fail_when_cancelled(error):
    """As a call does that learns its outcome while it is being stopped."""
    try:
        await trio.sleep_forever()
    finally:
        raise error


async def run_until_timeout(*errors):
    with trio.move_on_after(1) as scope:
        async with open_nursery_with_one_error() as nursery:
            nursery.start_soon(trio.sleep_forever)
            for error in errors:
                nursery.start_soon(fail_when_cancelled, error)
    return scope.cancelled_caught


async def test_an_error_that_comes_with_a_cancellation_is_raised_by_itself(autojump_clock):
    error = FarhandError("outcome_unknown", "a write may have happened")
    with pytest.raises(FarhandError) as caught:
        await run_until_timeout(error)
    assert caught.value is error


async def test_a_cancellation_by_itself_passes(autojump_clock):
    assert await run_until_timeout()


async def test_an_error_does_not_hide_a_fault(autojump_clock):
    with pytest.raises(ExceptionGroup) as caught:
        await run_until_timeout(FarhandError("io_error", "expected"), KeyError("fault"))
    assert caught.group_contains(KeyError)
