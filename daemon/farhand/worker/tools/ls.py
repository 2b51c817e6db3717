"""The ls tool."""

from __future__ import annotations

import stat
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.paths import look_up
from farhand.worker.search.page import Page, printed_size
from farhand.worker.search.policy_filter import PolicyFilter
from farhand.worker.search.tree_reader import tree_reader
from farhand.worker.system.primitives import Stat, kind_of

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results

DEFAULT_LIMIT = 500
_BATCH = 1000
# The order of Unicode's default collation, which puts all of these before digits and letters.
_PUNCTUATION = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_RANKS = {ord(char): rank for rank, char in enumerate(_PUNCTUATION, 1)}
_ASCII_RANKS = bytes(_RANKS.get(code, code) for code in range(256))
_BASE_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "đ": "d", "ð": "d", "ł": "l"})


@implements(lambda: methods.LS)
def ls(call: Call, request: requests.Listing) -> results.LsResult:
    location = look_up(call, request.path)
    policy = PolicyFilter(call, location, levels=1)
    page: Page[results.Entry] = Page(call, request, DEFAULT_LIMIT, lambda rows: {"entries": rows})
    kinds = dict(call.system.entries(location.real))
    names = policy.keep("", list(kinds))
    call.check()
    names.sort(key=_collation_key)
    for entry in _entries(call, policy, names, kinds, page):
        slash = "directory" in (entry["type"], entry.get("target_type"))
        if not page.add(entry, printed_size(entry["name"]) + slash):
            break
    return {
        **page.finish(),
        "entries": page.rows,
        "path": location.path,
        "hidden": len(policy.hidden),
    }


def metadata(found: Stat, link: results.LinkTarget) -> results.Metadata:
    """What ls and stat say of a path. `found` is its own status, with no link followed."""
    kind, mode = kind_of(found.mode), stat.S_IMODE(found.mode)
    return {**link, "type": kind, "size": found.size, "mtime": found.mtime_ns / 1e9, "mode": mode}


def _entries(
    call: Call,
    policy: PolicyFilter,
    names: list[str],
    kinds: dict[str, results.Kind],
    page: Page[results.Entry],
) -> Iterator[results.Entry]:
    reader = tree_reader(call)
    allowed = filter(policy.allows, names)
    while batch := list(islice(allowed, int(min(_BATCH, page.limit - page.count + 1)))):
        call.check()
        linked = [name for name in batch if kinds[name] == "symlink"]
        links = dict(zip(linked, reader.links([policy.root + name for name in linked])))
        for name in policy.with_hidden_targets(linked):
            links[name].pop("target_type", None)
        for name, found in zip(batch, call.system.stat_each([policy.root + n for n in batch])):
            link = links.get(name, {})
            if found:
                yield {**metadata(found, link), "name": name}
            else:
                yield {
                    **link,
                    "name": name,
                    "type": kinds[name],
                    "size": 0,
                    "mtime": 0.0,
                    "mode": 0,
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
