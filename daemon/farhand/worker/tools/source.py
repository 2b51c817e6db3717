"""The source's side of a copy."""

from __future__ import annotations

import os
import stat
from functools import partial
from typing import TYPE_CHECKING
from zlib import crc32

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.content import open_content
from farhand.worker.calls.failures import attempt
from farhand.worker.calls.growing import require_prefix_kept
from farhand.worker.calls.paths import Location, locate
from farhand.worker.contract.files import changed_during_copy
from farhand.worker.system.primitives import Stat, identity_of, kind_of

if TYPE_CHECKING:
    from farhand.worker.contract import operations

_PIECE_BYTES = 1 << 18
_ENTRIES_PER_PART = 2000


@implements(lambda: operations.SOURCE_SCAN)
def source_scan(call: Call, request: operations.Scan) -> operations.Scanned:
    """Send every entry at and beneath the path, each directory before what it holds."""
    location = locate(call, request.path)
    top = call.system.stat(location.real)
    if kind_of(top.mode) == "directory" and not request.recursive:
        raise FarhandError("wrong_type", f"{location.path} is a directory; copy it with -r")

    def send(some: list[operations.Entry]) -> None:
        call.emit({"real": location.real, "identity": identity_of(top), "entries": some})

    entries = [_entry(call, "", location.real, top)]
    directories, hidden = [""] if kind_of(top.mode) == "directory" else [], 0
    for directory in directories:
        call.check()
        listing = attempt(partial(_list, call, location, directory))
        if isinstance(listing, str):
            entries.append({"name": directory, "problem": listing})
            continue
        listed, left_out = listing
        hidden += left_out
        entries += listed
        directories += [entry["name"] for entry in listed if entry.get("type") == "directory"]
        while len(entries) >= _ENTRIES_PER_PART:
            send(entries[:_ENTRIES_PER_PART])
            del entries[:_ENTRIES_PER_PART]
    send(entries)
    return {"hidden": hidden}


def _list(call: Call, top: Location, directory: str) -> tuple[list[operations.Entry], int]:
    below = directory and f"/{directory}"
    names, hidden = call.guard.visible(top.path + below, top.real + below)
    shown = [os.path.join(directory, name) for name in names]
    reals = [os.path.join(top.real, name) for name in shown]
    return [_entry(call, *item) for item in zip(shown, reals, call.system.stat_each(reals))], hidden


def _entry(call: Call, name: str, real: str, found: Stat | None) -> operations.Entry:
    if found is None or kind_of(found.mode) == "other":
        return {"name": name, "problem": f"{real} is not a readable file, directory or link"}
    entry: operations.Entry = {
        "name": name,
        "type": kind_of(found.mode),
        "size": found.size,
        "mode": stat.S_IMODE(found.mode),
        "mtime_ns": found.mtime_ns,
    }
    if entry["type"] == "symlink":
        entry["target"] = call.system.readlink(real)
    return entry


@implements(lambda: operations.SOURCE_FETCH)
def source_fetch(call: Call, request: operations.Fetch) -> operations.Pieces:
    """Whole small files, each of at most `limit` bytes."""

    def fetch(path: str) -> operations.Piece:
        call.check()
        with open_content(call, locate(call, path)) as content:
            if content.size > request.limit:
                raise changed_during_copy(path)
            data = content.read(0, request.limit + 1)
            require_prefix_kept(call, content, path, 0, crc32(data))
        if len(data) > request.limit:  # as under /proc
            raise FarhandError("too_large", f"{path} holds far more than its size says; read it")
        return {"data": data, "crc": crc32(data)}

    pieces = (attempt(partial(fetch, path)) for path in request.paths)
    return {"files": [{"problem": each} if isinstance(each, str) else each for each in pieces]}


@implements(lambda: operations.SOURCE_STREAM)
def source_stream(call: Call, request: operations.Stream) -> operations.Streamed:
    with open_content(call, locate(call, request.path)) as content:
        crc = 0
        for offset in range(request.start, content.size, _PIECE_BYTES):
            data = content.read(offset, min(_PIECE_BYTES, content.size - offset))
            call.emit({"data": data, "crc": crc32(data)})
            crc = crc32(data, crc)
        require_prefix_kept(call, content, request.path, request.start, crc)
    return {"size": content.size, "version": content.version}
