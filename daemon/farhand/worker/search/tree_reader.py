"""Reading directories, links and ignore files: directly, or in bulk on a host with only sh.

Directories are absolute and end in a slash.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, List, Tuple, cast

from farhand.worker.calls.call import Call
from farhand.worker.system.primitives import System, kind_of

from .programs import ProgramFailed, RunningProgram, batches

if TYPE_CHECKING:
    from farhand.protocol import results

Listing = Tuple[List[str], List[str], List[str]]  # regular files, directories, all else

MAX_IGNORE_FILE_BYTES = 1 << 20
_KIND_INDEX = {"file": 0, "directory": 1}
_DIGIT_INDEX = {"0": 0, "1": 1, "2": 2, "3": 1}  # 3 is a directory that was not entered
_READ_EACH = """mark=$1 most=$2; shift 2
for f do [ -f "$f" ] && head -c "$most" "$f"; printf %s "$mark"; done"""
_LINK_EACH = """for f do readlink "$f"
if [ -d "$f" ]; then k=directory; elif [ -f "$f" ]; then k=file; elif [ -e "$f" ]; then k=other
else k=; fi; printf '\\0%s\\0' "$k"; done"""
_LIST_TREES = r"""exec find "$@" \
-name .git -type d -prune -exec printf '3%s\0' {} + -o -type f -exec printf '0%s\0' {} + \
-o -type d -exec printf '1%s\0' {} + -o -exec printf '2%s\0' {} +"""


def tree_reader(call: Call) -> TreeReader:
    return TreeReader(call) if call.system.native else _ShellTreeReader(call)


def link_fields(system: System, path: str) -> results.LinkTarget:
    fields: results.LinkTarget = {}
    try:
        fields["target"] = system.readlink(path)
        fields["target_type"] = kind_of(system.stat(path).mode)
    except OSError:
        pass  # it dangles, loops, or leads where this user may not look
    return fields


class TreeReader:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._listings: dict[str, Listing] = {}  # known before they are asked for

    def listing(self, directory: str) -> Listing:
        listing = self._listings.pop(directory, None)
        if listing is None:
            listing = ([], [], [])
            for name, kind in self._call.system.entries(directory.rstrip("/") or "/"):
                listing[_KIND_INDEX.get(kind, 2)].append(name)
        return listing

    def present(self, directories: list[str], names: Collection[str]) -> list[list[str]]:
        """Which of `names` each directory holds."""
        found = iter(self._call.system.stat_each([d + name for d in directories for name in names]))
        return [[name for name in names if next(found)] for _ in directories]

    def read(self, path: str) -> bytes:
        """A small file that may well be missing; empty if it cannot be read."""
        try:
            return self._call.system.read_file(path, MAX_IGNORE_FILE_BYTES)
        except OSError:
            return b""

    def links(self, paths: list[str]) -> list[results.LinkTarget]:
        return [link_fields(self._call.system, path) for path in paths]

    def prefetch_files(self, paths: list[str]) -> None:
        """Say that these files will be read."""

    def prefetch_trees(self, paths: Iterable[str], wanted: Collection[str]) -> None:
        """Say that these trees will be listed, and the files in them with `wanted` names read."""


class _ShellTreeReader(TreeReader):
    """Each primitive costs a round trip, so scripts ask for many things at once where they can."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._contents: dict[str, bytes] = {}

    def read(self, path: str) -> bytes:
        if path not in self._contents:
            self._contents[path] = super().read(path)
        return self._contents[path]

    def links(self, paths: list[str]) -> list[results.LinkTarget]:
        links = []
        for batch in batches(paths, len(paths)):
            fields = os.fsdecode(self._script(_LINK_EACH, batch)[0]).split("\0")
            if len(fields) != 2 * len(batch) + 1 or not all(fields[:-1:2]):
                links += super().links(batch)
                continue
            for target, kind in zip(fields[::2], fields[1::2]):
                links.append({"target": target[:-1]})
                if kind:
                    links[-1]["target_type"] = cast("results.Kind", kind)
        return links

    def prefetch_files(self, paths: list[str]) -> None:
        mark = os.urandom(16).hex()
        for batch in batches((path for path in paths if path not in self._contents), len(paths)):
            output, complaint = self._script(_READ_EACH, [mark, str(MAX_IGNORE_FILE_BYTES), *batch])
            contents = output.split(mark.encode())
            if len(contents) == len(batch) + 1 and not complaint:
                self._contents.update(zip(batch, contents))

    def prefetch_trees(self, paths: Iterable[str], wanted: Collection[str]) -> None:
        unlisted = [path for path in paths if f"{path}/" not in self._listings]
        for batch in batches(unlisted, len(unlisted)):
            output, complaint = self._script(_LIST_TREES, batch)
            listings = _listings(os.fsdecode(output).split("\0")[:-1])
            if complaint is None:
                return
            # After a complaint, a directory that looks empty may be unreadable. It is left to be
            # listed by itself, which gives the reason.
            self._listings.update((d, it) for d, it in listings.items() if any(it) or not complaint)
            self.prefetch_files([d + n for d, it in listings.items() for n in it[0] if n in wanted])

    def _script(self, script: str, arguments: Iterable[str]) -> tuple[bytes, bytes | None]:
        """Its stdout and stderr; None for the latter if it could not run to its end."""
        argv = ["/bin/sh", "-c", script, "sh", *arguments]
        with suppress(ProgramFailed), RunningProgram(self._call, argv, "/") as run:
            output = run.output()
            if run.status == 0 or (run.status == 1 and _only_refusals(run.stderr)):
                return output, bytes(run.stderr)
        return b"", None


def _only_refusals(stderr: bytearray) -> bool:
    return bool(stderr) and all(line.endswith(b"Permission denied") for line in stderr.splitlines())


def _listings(rows: list[str]) -> dict[str, Listing]:
    """From rows that are a path after a digit, which gives its index in a `Listing`."""
    listings: dict[str, Listing] = {f"{row[1:]}/": ([], [], []) for row in rows if row[:1] == "1"}
    for row in rows:
        parent, _, name = row[1:].rpartition("/")
        if f"{parent}/" in listings and row[0] in _DIGIT_INDEX and name not in ("", ".", ".."):
            listings[f"{parent}/"][_DIGIT_INDEX[row[0]]].append(name)
    return listings
