"""A copy's progress and result, and moving its small files in batches."""

import posixpath
from collections.abc import Sized
from dataclasses import dataclass
from typing import TypeVar

import trio

from farhand.daemon.hosts.host import UNANSWERED
from farhand.daemon.nurseries import open_nursery_with_one_error
from farhand.daemon.requests.mutation import Change, mutate
from farhand.daemon.requests.route import Route
from farhand.protocol import results
from farhand.protocol.errors import FarhandError
from farhand.protocol.methods import Effect
from farhand.worker.contract import operations

T = TypeVar("T")
Answer = TypeVar("Answer", bound=operations.Problem)
_GROWTH_BYTES = 1 << 20  # beyond its listed size, which is zero for a file under /proc
_PROGRESS_SECONDS = 0.1
_MAX_FAILURES = 1000
_STAMPS_PER_CALL = 2000
# What ends the whole copy. Anything else is one file's trouble.
FATAL = (*UNANSWERED, "outcome_unknown")


@dataclass
class Item:
    name: str  # relative to the top of the copy, which is itself ""
    kind: results.Kind
    size: int
    mode: int
    mtime_ns: int
    target: str | None  # of a link
    keeps_mode: bool = False  # a directory that is there already, and is not to be given `mode`

    @property
    def parent(self) -> str:
        return self.name.rpartition("/")[0]


def one_each(answers: list[T], questions: Sized) -> list[T]:
    if len(answers) != len(questions):
        raise FarhandError("io_error", "the host answered for the wrong number of files")
    return answers


def join(root: str, name: str) -> str:
    return f"{root.rstrip('/')}/{name}" if name else root


class Transfer:
    def __init__(
        self, source: Route, destination: Route, *, preserve: bool, progress: bool
    ) -> None:
        self.source, self.destination = source, destination
        self._preserve = preserve
        self.source_root = self.root = ""
        self.total = self.done = 0  # the bytes to move, and those moved so far
        self._progress_due = 0.0 if progress else float("inf")
        self.result: results.CopyResult = {
            "path": "",
            "to_host": destination.host.name,
            "files": 0,
            "bytes": 0,
            "unchanged": 0,
            "resumed_bytes": 0,
            "hidden": 0,
            "failed": [],
        }

    def fail(self, name: str, reason: str) -> None:
        if len(self.result["failed"]) >= _MAX_FAILURES:
            raise FarhandError(
                "io_error", f"gave up after {_MAX_FAILURES:,} failures: {reason[:500]}"
            )
        path = name or posixpath.basename(self.source_root) or "."
        self.result["failed"].append({"path": path[:4096], "reason": reason[:4096]})

    def _drop_failures(self, items: list[Item], answers: list[Answer]) -> list[tuple[Item, Answer]]:
        """Fail the items whose answer is a problem, and return the others with their answers."""
        pairs = list(zip(items, one_each(answers, items), strict=True))
        for item, answer in pairs:
            if "problem" in answer:
                self.fail(item.name, answer["problem"])
        return [(item, answer) for item, answer in pairs if "problem" not in answer]

    async def advance(self, size: int) -> None:
        self.done += size
        if trio.current_time() >= self._progress_due:
            self._progress_due = trio.current_time() + _PROGRESS_SECONDS
            await self.source.exchange.emit({"done": self.done, "total": self.total})

    async def digests(
        self, pairs: list[tuple[str, str]], size: int | None
    ) -> list[list[operations.Digest]]:
        """For the source and the destination, which work at the same time."""
        both: list[list[operations.Digest]] = [[], []]

        async def ask(side: int, route: Route) -> None:
            request = operations.Hash([pair[side] for pair in pairs], size)
            both[side] = one_each((await route.call(operations.DIGESTS, request))["files"], pairs)

        async with open_nursery_with_one_error() as nursery:
            nursery.start_soon(ask, 0, self.source)
            nursery.start_soon(ask, 1, self.destination)
        return both

    async def changed_among(self, items: list[Item]) -> list[Item]:
        """Size and time are not enough to go by: archives and build tools set fixed times."""
        if not items:
            return []
        pairs = [(join(self.source_root, i.name), join(self.root, i.name)) for i in items]
        ours, theirs = await self.digests(pairs, None)
        changed = [
            item
            for item, one, other in zip(items, ours, theirs, strict=True)
            if "blocks" not in one or one["blocks"] != other.get("blocks")
        ]
        self.result["unchanged"] += len(items) - len(changed)
        return changed

    async def send_small(self, items: list[Item]) -> None:
        """All files, or all links."""
        if items[0].kind == "symlink":
            await self._commit_small([(item, self._copied(item)) for item in items])
        elif fetched := await self._fetch(items):
            await self._commit_small(fetched)

    async def _fetch(self, items: list[Item]) -> list[tuple[Item, operations.Copied]]:
        paths = [join(self.source_root, item.name) for item in items]
        request = operations.Fetch(paths, max(item.size for item in items) + _GROWTH_BYTES)
        result = await self.source.call(operations.SOURCE_FETCH, request)
        return [
            (item, self._copied(item, piece.get("data", b""), piece.get("crc", 0)))
            for item, piece in self._drop_failures(items, result["files"])
        ]

    async def _commit_small(self, batch: list[tuple[Item, operations.Copied]]) -> None:
        items, files = [item for item, _ in batch], [file for _, file in batch]
        change = Change(
            operations.DESTINATION_WRITE,
            operations.Batch(files, self.root),
            [file.path for file in files],
            Effect.NAME if items[0].kind == "symlink" else Effect.CONTENT,
        )
        try:
            outcomes = one_each((await mutate(self.destination, change))["files"], items)
        except FarhandError as error:
            if error.code != "fenced" or len(batch) == 1:
                return self.fail_or_raise(items, error)
            for one in batch:  # to find the one that is fenced
                await self._commit_small([one])
            return None
        for item, _ in self._drop_failures(items, outcomes):
            self.result["files"] += 1
            self.result["bytes"] += item.size
        await self.advance(sum(item.size for item in items))

    def _copied(self, item: Item, data: bytes = b"", crc: int = 0) -> operations.Copied:
        path = join(self.root, item.name)
        return operations.Copied(path, self.mode(item), item.mtime_ns, data, crc, item.target)

    def mode(self, item: Item) -> operations.Mode | None:
        return None if item.keeps_mode else operations.Mode(item.mode, forced=self._preserve)

    def fail_or_raise(self, items: list[Item], error: FarhandError) -> None:
        if error.code in FATAL:
            raise error
        for item in items:
            self.fail(item.name, error.message)

    async def stamp(self, directories: list[Item]) -> None:
        """Last, and deepest first: filling a directory changes its time, and needs its mode."""
        directories = directories[::-1]
        for start in range(0, len(directories), _STAMPS_PER_CALL):
            items = directories[start : start + _STAMPS_PER_CALL]
            request = operations.Batch([self._copied(item) for item in items], self.root)
            result = await self.destination.call(operations.DESTINATION_STAMP, request)
            self._drop_failures(items, result["files"])
