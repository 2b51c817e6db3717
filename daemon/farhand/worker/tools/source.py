"""The source's side of a copy."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from hashlib import sha256
from zlib import crc32

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.failures import translate
from farhand.worker.calls.paths import locate
from farhand.worker.system.primitives import identity_of, kind_of

from .read import open_source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from farhand.worker.calls.call import Call, Fields
    from farhand.worker.calls.paths import Location
    from farhand.worker.system.primitives import Stat

    from .read import Source

BLOCK_BYTES = 4 << 20  # the unit in which an interrupted copy resumes
DIGEST_BYTES = 16
_POUR_BYTES = 1 << 18
_ENTRIES_PER_PART = 2000
_HASH_BLOCK = f'{{ dd if="$0" bs={BLOCK_BYTES} skip="$1" count=1 || kill $$; }} | sha256sum'


def attempt(action: Callable[..., Fields], *arguments: object) -> Fields:
    """One file's trouble becomes its `problem`, and does not end the work on the others."""
    try:
        return action(*arguments)
    except ConnectionError:
        raise
    except (OSError, FarhandError) as error:
        failure = translate(error)
        if failure.code in ("cancelled", "timeout", "unverified_seal", "unsettled"):
            raise
        return {"problem": failure.message}


def scan(call: Call, *, path: str, recursive: bool) -> Fields:
    """Send every entry at and beneath `path`, each directory before what it holds."""
    location = locate(call, path)
    top = call.system.stat(location.real)
    if kind_of(top.mode) == "directory" and not recursive:
        raise FarhandError("wrong_type", f"{location.path} is a directory; copy it with -r")
    call.guard.prepare_walk(call, location.real)
    rows = [_row(call, "", location.real, top)]
    about = {"real": location.real, "identity": identity_of(top)}
    directories, hidden = [""] if kind_of(top.mode) == "directory" else [], 0
    for directory in directories:
        call.check()
        listing = attempt(_list, call, location, directory)
        if "problem" in listing:
            rows.append({"name": directory, **listing})
            continue
        hidden += listing["hidden"]
        rows += listing["rows"]
        directories += [row["name"] for row in listing["rows"] if row.get("type") == "directory"]
        while len(rows) >= _ENTRIES_PER_PART:
            call.emit({**about, "entries": rows[:_ENTRIES_PER_PART]})
            del rows[:_ENTRIES_PER_PART]
    call.emit({**about, "entries": rows})
    return {"hidden": hidden}


def _list(call: Call, location: Location, directory: str) -> Fields:
    below = directory and f"/{directory}"
    names, hidden = call.guard.visible(call, location.path + below, location.real + below)
    shown = [os.path.join(directory, name) for name in names]
    reals = [os.path.join(location.real, name) for name in shown]
    rows = [_row(call, *item) for item in zip(shown, reals, call.system.stat_each(reals))]
    return {"rows": rows, "hidden": hidden}


def _row(call: Call, name: str, real: str, found: Stat | None) -> Fields:
    if found is None or kind_of(found.mode) == "other":
        return {"name": name, "problem": f"{real} is not a readable file, directory or link"}
    row = {
        "name": name,
        "type": kind_of(found.mode),
        "size": found.size,
        "mode": stat.S_IMODE(found.mode),
        "mtime_ns": found.mtime_ns,
    }
    if row["type"] == "symlink":
        row["target"] = call.system.readlink(real)
    return row


def fetch(call: Call, *, paths: list[str], limit: int) -> Fields:
    """Whole small files, each of at most `limit` bytes."""

    def one(path: str) -> Fields:
        call.check()
        with open_source(call, locate(call, path)) as source:
            if source.size > limit:
                raise changed_during_copy(path)
            data = source.read(0, limit + 1)
            _require_unchanged(source, path)
        if len(data) > limit:  # as under /proc
            raise FarhandError("too_large", f"{path} holds far more than its size says; read it")
        return {"data": data, "crc": crc32(data)}

    return {"files": [attempt(one, path) for path in paths]}


def pour(call: Call, *, path: str, start: int) -> Fields:
    """Stream a file from byte `start`."""
    with open_source(call, locate(call, path)) as source:
        for offset in range(start, source.size, _POUR_BYTES):
            data = source.read(offset, min(_POUR_BYTES, source.size - offset))
            call.emit({"data": data, "crc": crc32(data)})
        _require_unchanged(source, path)
    return {"size": source.size, "version": source.version}


def digests(call: Call, *, paths: list[str], size: int | None = None) -> Fields:
    """For each file, the hashes of the blocks within its first `size` bytes, end to end."""

    def one(path: str) -> Fields:
        with open_source(call, locate(call, path)) as source:
            end = source.size if size is None else size
            blocks = [_digest(call, source, offset) for offset in range(0, end, BLOCK_BYTES)]
        return {"blocks": b"".join(blocks), "version": source.version}

    return {"files": [attempt(one, path) for path in paths]}


def _digest(call: Call, source: Source, offset: int) -> bytes:
    call.check()
    if not call.system.native and source.size > BLOCK_BYTES:
        # A read would bring the block over the link, which is what its hash is there to spare.
        argv = ("/bin/sh", "-c", _HASH_BLOCK, source.file.path, str(offset // BLOCK_BYTES))
        status, answer, _ = call.machine.run(argv, seconds=120, check=call.check)
        with suppress(ValueError):
            if status == 0 and len(answer) > 64:
                return bytes.fromhex(answer[:64].decode())[:DIGEST_BYTES]
    return sha256(source.read(offset, BLOCK_BYTES)).digest()[:DIGEST_BYTES]


def _require_unchanged(source: Source, path: str) -> None:
    """A small file is read at one go, but a writer can still get in halfway."""
    before, now = source.file.opened, source.file.stat()
    if (before.size, before.mtime_ns) != (now.size, now.mtime_ns) or source.changed():
        raise changed_during_copy(path)


def changed_during_copy(path: str) -> FarhandError:
    return FarhandError("busy", f"{path} changed while it was being copied; copy it again")
