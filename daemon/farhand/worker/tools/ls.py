"""The ls tool."""

from __future__ import annotations

import stat
import unicodedata
from itertools import islice

from farhand.worker.calls.paths import look_up
from farhand.worker.search.page import Page, printed_size
from farhand.worker.search.policy_filter import PolicyFilter
from farhand.worker.search.tree_reader import link_fields, tree_reader
from farhand.worker.system.primitives import kind_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from farhand.worker.calls.call import Call, Fields
    from farhand.worker.system.primitives import Stat, System

DEFAULT_LIMIT = 500
_BATCH = 1000
# The order of Unicode's default collation, which puts all of these before digits and letters.
_PUNCTUATION = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_RANKS = {ord(char): rank for rank, char in enumerate(_PUNCTUATION, 1)}
_ASCII_RANKS = bytes(_RANKS.get(code, code) for code in range(256))
_BASE_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "đ": "d", "ð": "d", "ł": "l"})


def ls(call: Call, *, path: str, limit: float | None, stream: bool) -> Fields:
    location = look_up(call, path)
    policy = PolicyFilter(call, location, levels=1)
    page = Page(call, "entries", limit, DEFAULT_LIMIT, stream)
    kinds = dict(call.system.entries(location.real))
    names = policy.keep("", list(kinds))
    call.check()
    names.sort(key=_collation_key)
    for entry in _entries(call, policy, names, kinds, page):
        slash = "directory" in (entry["type"], entry.get("target_type"))
        if not page.add(entry, printed_size(entry["name"]) + slash):
            break
    return {**page.finish(), "path": location.path, "hidden": len(policy.hidden)}


def metadata(system: System, path: str, found: Stat) -> Fields:
    """What ls and stat say of `path`. `found` is its own status, with no link followed."""
    link = link_fields(system, path) if stat.S_ISLNK(found.mode) else {}
    return {**_own_fields(found), **link}


def _own_fields(found: Stat) -> Fields:
    return {
        "type": kind_of(found.mode),
        "size": found.size,
        "mtime": found.mtime_ns / 1e9,
        "mode": stat.S_IMODE(found.mode),
    }


def _entries(
    call: Call, policy: PolicyFilter, names: list[str], kinds: dict[str, str], page: Page
) -> Iterator[Fields]:
    reader = tree_reader(call)
    allowed = filter(policy.allows, names)
    while batch := list(islice(allowed, int(min(_BATCH, page.limit - page.count + 1)))):
        call.check()
        linked = [name for name in batch if kinds[name] == "symlink"]
        links = dict(zip(linked, reader.links([policy.root + name for name in linked])))
        for name in policy.with_hidden_targets(linked):
            links[name].pop("target_type", None)
        for name, found in zip(batch, call.system.stat_each([policy.root + n for n in batch])):
            unknown = {"type": kinds[name], "size": 0, "mtime": 0.0, "mode": 0}
            yield {
                "name": name,
                **(_own_fields(found) if found else unknown),
                **links.get(name, {}),
            }


def _collation_key(name: str) -> bytes:
    """Letters count first, then accents, then case."""
    if name.isascii():
        raw = name.encode()
        return b"%b\0\0%b" % (raw.lower().translate(_ASCII_RANKS), raw)
    accented = unicodedata.normalize("NFKD", name.casefold())
    letters = "".join(char for char in accented if not unicodedata.combining(char))
    levels = (letters.translate(_BASE_LETTERS).translate(_RANKS), accented, name)
    return "\0".join(levels).encode(errors="surrogatepass")
