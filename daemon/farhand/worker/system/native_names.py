"""The one spelling of a file, where a filesystem or macOS's firmlinks give it several.

Locks, seen versions and rules go by a file's path, so `readme.md` must become `README.md`.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress

from farhand.worker.contract.files import folded

from .platforms import PLATFORM
from .primitives import DATA_VOLUME

# A listing is reused for this many times as long as it took. So a small directory is listed nearly
# every time, while copying into a huge one does not list it once for each file.
_REUSE_FACTOR = 20
_KEPT_LISTINGS = 64
_listings: dict[str, tuple[float, dict[str, list[str]]]] = {}  # each with its expiry


def as_stored(directory: str, name: str) -> str:
    """The path of a name that exists. `directory` is already as stored, and "" for the root."""
    path = f"{directory}/{_stored_name(directory, name)}"
    if path.startswith(f"{DATA_VOLUME}/"):
        short = path[len(DATA_VOLUME) :]
        if _is_one_file(path, short) and os.path.realpath(short) == short:
            return short
    return path


def forget_listings() -> None:
    _listings.clear()


def _stored_name(directory: str, name: str) -> str:
    told = PLATFORM.stored_name(f"{directory}/{name}")
    # Any other answer is checked against the listing, since it may be that of another hard link.
    if told == name or (told is None and not _exists_in_another_case(directory, name)):
        return name
    key = folded(name)
    expires, listing = _listings.get(directory, (0.0, {}))
    if time.monotonic() > expires or name not in listing.get(key, ()):
        listing = _list(directory)
    alike = listing.get(key, [])
    return alike[0] if len(alike) == 1 else name


def _exists_in_another_case(directory: str, name: str) -> bool:
    other = os.fsdecode(os.fsencode(name).swapcase())  # some filesystems fold ASCII letters only
    other = name.swapcase() if other == name else other
    return other != name and os.path.lexists(f"{directory}/{other}")


def _list(directory: str) -> dict[str, list[str]]:
    """The names, under their folded forms."""
    started = time.monotonic()
    listing: dict[str, list[str]] = {}
    with suppress(OSError):
        for name in os.listdir(directory or "/"):
            listing.setdefault(folded(name), []).append(name)
    if len(_listings) >= _KEPT_LISTINGS:
        _listings.clear()
    now = time.monotonic()
    _listings[directory] = now + _REUSE_FACTOR * (now - started), listing
    return listing


def _is_one_file(one: str, other: str) -> bool:
    try:
        return os.path.samestat(os.lstat(one), os.lstat(other))
    except OSError:
        return False
