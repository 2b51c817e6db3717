"""Waiting for a condition instead of for a fixed time."""

import time


def wait_until(predicate, seconds=10):
    """Return the first true value of `predicate()`; fail if none comes in time."""
    deadline = time.monotonic() + seconds
    pause = 0.001
    while not (value := predicate()):
        if time.monotonic() > deadline:
            code = getattr(predicate, "__code__", None)
            where = f"{code.co_filename}:{code.co_firstlineno}" if code else predicate
            raise AssertionError(f"still false after {seconds} s: {where}")
        time.sleep(pause)
        pause = min(pause * 2, 0.02)
    return value
