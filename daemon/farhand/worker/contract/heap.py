"""Keeping large buffers cheap."""

_LARGEST_USUAL_BYTES = 4 << 20


def keep_buffers_on_the_heap() -> None:
    """glibc maps and unmaps every large buffer, at a page fault for each 4 KB of it.

    It stops doing so for all sizes up to that of the largest one that it has seen freed.
    """
    bytes(_LARGEST_USUAL_BYTES)
