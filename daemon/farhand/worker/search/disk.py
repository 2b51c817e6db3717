"""How a search looks at the host: directly, or in bulk where each look is a round trip.

Directories are absolute and end in a slash.
"""

from __future__ import annotations

import os
from contextlib import suppress

from farhand.worker.system.primitives import kind_of

from .programs import Run, Unusable, batches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

    from farhand.worker.calls.call import Call
    from farhand.worker.system.primitives import System

    Listing = tuple[list[str], list[str], list[str]]  # regular files, directories, all else
    Link = dict[str, str]

MAX_IGNORE_FILE_BYTES = 1 << 20
_BULK_BYTES = 8 << 20
_KIND_INDEX = {"file": 0, "directory": 1}
_READ_EACH = """mark=$1 most=$2; shift 2
for f do [ -f "$f" ] && head -c "$most" "$f"; printf %s "$mark"; done"""
_LINK_EACH = """for f do readlink "$f"
if [ -d "$f" ]; then k=directory; elif [ -f "$f" ]; then k=file; elif [ -e "$f" ]; then k=other
else k=; fi; printf '\\0%s\\0' "$k"; done"""
_LIST_TREES = r"""exec find "$@" \
-name .git -prune -exec printf '2%s\0' {} + -o -type f -exec printf '0%s\0' {} + \
-o -type d -exec printf '1%s\0' {} + -o -exec printf '2%s\0' {} +"""


def open_disk(call: Call) -> Disk:
    return Disk(call) if call.system.native else DistantDisk(call)


def link_fields(system: System, path: str) -> Link:
    fields = {}
    try:
        fields["target"] = system.readlink(path)
        fields["target_type"] = kind_of(system.stat(path).mode)
    except ConnectionError:
        raise
    except OSError:
        pass  # it dangles, loops, or leads where this user may not look
    return fields


class Disk:
    def __init__(self, call: Call) -> None:
        self._call = call

    def listing(self, directory: str) -> Listing:
        files, directories, others = [], [], []
        with os.scandir(directory) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    files.append(entry.name)
                elif entry.is_dir(follow_symlinks=False):
                    directories.append(entry.name)
                else:
                    others.append(entry.name)
        return files, directories, others

    def present(self, directories: list[str], names: Collection[str]) -> list[Collection[str]]:
        """Which of `names` each directory holds."""
        return [[name for name in names if os.access(d + name, os.F_OK)] for d in directories]

    def read(self, path: str) -> bytes:
        """A small file that may well be missing; empty if it cannot be read."""
        try:
            return self._call.system.read_file(path, MAX_IGNORE_FILE_BYTES)
        except ConnectionError:
            raise
        except OSError:
            return b""

    def links(self, paths: list[str]) -> list[Link]:
        return [link_fields(self._call.system, path) for path in paths]

    def preload(self, paths: list[str]) -> None:
        """Say that these files will be read."""

    def prelist(self, parent: str, names: list[str], wanted: Collection[str]) -> None:
        """Say that these trees will be listed, and the files in them with `wanted` names read."""


class DistantDisk(Disk):
    """Asks `sh` for many things at once, and falls back on the primitives if that fails."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._listings: dict[str, Listing] = {}
        self._contents: dict[str, bytes] = {}

    def listing(self, directory: str) -> Listing:
        listing = self._listings.pop(directory, None)
        if listing is None:
            listing = ([], [], [])
            for name, kind in self._call.system.entries(directory.rstrip("/") or "/"):
                listing[_KIND_INDEX.get(kind, 2)].append(name)
        return listing

    def present(self, directories: list[str], names: Collection[str]) -> list[Collection[str]]:
        paths = [directory + name for directory in directories for name in names]
        found = iter(self._call.system.stat_each(paths) if paths else ())
        return [[name for name in names if next(found)] for _ in directories]

    def read(self, path: str) -> bytes:
        if path not in self._contents:
            self._contents[path] = super().read(path)
        return self._contents[path]

    def links(self, paths: list[str]) -> list[Link]:
        links = []
        for batch in batches(paths, len(paths)):
            fields = os.fsdecode(self._script(_LINK_EACH, batch)[0]).split("\0")
            if len(fields) != 2 * len(batch) + 1 or not all(fields[:-1:2]):
                links += super().links(batch)
                continue
            for target, kind in zip(fields[::2], fields[1::2]):
                links.append({"target": target[:-1], **({"target_type": kind} if kind else {})})
        return links

    def preload(self, paths: list[str]) -> None:
        mark = os.urandom(16).hex()
        for batch in batches((path for path in paths if path not in self._contents), len(paths)):
            output, complaint = self._script(_READ_EACH, [mark, str(MAX_IGNORE_FILE_BYTES), *batch])
            contents = output.split(mark.encode())
            if len(contents) == len(batch) + 1 and not complaint:
                self._contents.update(zip(batch, contents))

    def prelist(self, parent: str, names: list[str], wanted: Collection[str]) -> None:
        unlisted = (parent + name for name in names if f"{parent}{name}/" not in self._listings)
        for batch in batches(unlisted, len(names)):
            output, complaint = self._script(_LIST_TREES, batch)
            listings = _listings(os.fsdecode(output).split("\0")[:-1])
            if complaint is None:
                return
            # After a complaint, what looks empty may be unreadable: asking again gives the reason.
            self._listings.update((d, it) for d, it in listings.items() if any(it) or not complaint)
            self.preload([d + n for d, it in listings.items() for n in it[0] if n in wanted])

    def _script(self, script: str, arguments: Iterable[str]) -> tuple[bytes, bytes | None]:
        """Its stdout and stderr; None for the latter if it could not run to its end."""
        argv = ["/bin/sh", "-c", script, "sh", *arguments]
        with suppress(Unusable), Run(self._call, argv, "/") as run:
            output = run.output(_BULK_BYTES)
            if run.status == 0 or (run.status == 1 and _only_refusals(run.stderr)):
                return output, bytes(run.stderr)
        return b"", None


def _only_refusals(stderr: bytearray) -> bool:
    return bool(stderr) and all(line.endswith(b"Permission denied") for line in stderr.splitlines())


def _listings(rows: list[str]) -> dict[str, Listing]:
    """From rows that are a path after a digit, which is its index in a `Listing`."""
    listings: dict[str, Listing] = {f"{row[1:]}/": ([], [], []) for row in rows if row[:1] == "1"}
    for row in rows:
        parent, _, name = row[1:].rpartition("/")
        if f"{parent}/" in listings and row[0] in "012" and name not in ("", ".", ".."):
            listings[f"{parent}/"][int(row[0])].append(name)
    return listings
