"""Tell bytes that are no UTF-8 text at all from text with a few stray bytes in it."""

from __future__ import annotations

_SAMPLE_BYTES = 4096
# NUL, and the controls that terminals and printers act on, are not among these.
_ODD_CONTROLS = bytes([*range(1, 7), *range(14, 27), *range(28, 32), 127])
_MOST_ODD_SHARE = 0.02


def is_binary(data: bytes) -> bool:
    """NULs alone do not decide: a log can have a run of them, and /proc puts them between words."""
    if 0 not in data:
        return False
    rest = data.replace(b"\0", b"")
    readable = rest.decode("utf-8", "ignore").encode().translate(None, _ODD_CONTROLS)
    return not rest or len(rest) - len(readable) > _MOST_ODD_SHARE * len(rest) or looks_wide(data)


def looks_wide(data: bytes) -> bool:
    """Whether NULs recur as they do in Latin text that is stored as UTF-16 or UTF-32."""
    lanes = [data[place:_SAMPLE_BYTES:4] for place in range(4)]
    shares = sorted(lane.count(0) / (len(lane) or 1) for lane in lanes)
    return shares[0] < 0.1 and shares[2] > 0.8
