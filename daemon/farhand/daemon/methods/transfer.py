"""Moving a copy's files: small ones in batches, large ones as resumable streams."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass
from os.path import commonprefix
from typing import TypeVar

import msgspec
import trio

from farhand.daemon.hosts.host import UNANSWERED
from farhand.daemon.hosts.link import Fields, LinkLost, checked
from farhand.daemon.requests.mutation import Change, mutate
from farhand.daemon.requests.route import Route
from farhand.daemon.requests.upload import Upload, open_upload
from farhand.protocol.errors import FarhandError
from farhand.worker.tools.source import BLOCK_BYTES, DIGEST_BYTES, changed_during_copy

_RESUMABLE_BYTES = 2 * BLOCK_BYTES
_RESUMES = 3
_GROWTH_BYTES = 1 << 20  # beyond its listed size, which is zero for a file under /proc
_PROGRESS_SECONDS = 0.1
_MAX_FAILURES = 1000
_STAMPS_PER_CALL = 2000
# What ends the whole copy. Anything else is one file's trouble.
_FATAL = (*UNANSWERED, "outcome_unknown")


@dataclass
class Item:
    name: str  # relative to the top of the copy, which is itself ""
    size: int
    mode: int
    mtime_ns: int
    target: str | None  # of a link


class Problem(msgspec.Struct):
    problem: str | None = None


class _Piece(Problem):
    data: bytes = b""
    crc: int = 0


class _Digest(Problem):
    blocks: bytes = b""
    version: str = ""


Answer = TypeVar("Answer", bound=Problem)


def _answers(result: Fields, shape: type[Answer], count: int) -> list[Answer]:
    answers = [checked(answer, shape) for answer in checked(result.get("files"), list[object])]
    if len(answers) != count:
        raise FarhandError("io_error", "the host answered for the wrong number of files")
    return answers


def _join(root: str, name: str) -> str:
    return f"{root.rstrip('/')}/{name}" if name else root


class Transfer:
    def __init__(self, source: Route, destination: Route, *, progress: bool) -> None:
        self.source, self.destination = source, destination
        self.source_root = self.root = ""
        self.total = 0
        self.unchanged = 0
        self._files = self._bytes = self._done = self._resumed = 0
        self._failed: list[Fields] = []
        self._progress_due = 0.0 if progress else float("inf")

    def summary(self) -> Fields:
        return {
            "path": self.root,
            "files": self._files,
            "bytes": self._bytes,
            "unchanged": self.unchanged,
            "resumed_bytes": self._resumed,
            "failed": self._failed,
        }

    def fail(self, name: str, reason: str) -> None:
        if len(self._failed) >= _MAX_FAILURES:
            raise FarhandError(
                "io_error", f"gave up after {_MAX_FAILURES:,} failures: {reason[:500]}"
            )
        self._failed.append(
            {
                "path": (name or posixpath.basename(self.source_root) or ".")[:4096],
                "reason": reason[:4096],
            }
        )

    async def _advance(self, size: int) -> None:
        self._done += size
        if trio.current_time() >= self._progress_due:
            self._progress_due = trio.current_time() + _PROGRESS_SECONDS
            await self.source.exchange.emit({"done": self._done, "total": self.total})

    async def _digests(self, pairs: list[tuple[str, str]], size: int | None) -> list[list[_Digest]]:
        """For the source and the destination, which work at the same time."""
        both: list[list[_Digest]] = [[], []]
        errors: list[FarhandError] = []

        async def ask(side: int, route: Route) -> None:
            try:
                result = await route.call(
                    "digests", {"paths": [p[side] for p in pairs], "size": size}
                )
                both[side] = _answers(result, _Digest, len(pairs))
            except FarhandError as error:
                errors.append(error)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(ask, 0, self.source)
            nursery.start_soon(ask, 1, self.destination)
        if errors:
            raise errors[0]
        return both

    async def changed_among(self, items: list[Item]) -> list[Item]:
        """Size and time are not enough to go by: archives and build tools set fixed times."""
        if not items:
            return []
        pairs = [(_join(self.source_root, i.name), _join(self.root, i.name)) for i in items]
        ours, theirs = await self._digests(pairs, None)
        changed = [
            item
            for item, one, other in zip(items, ours, theirs, strict=True)
            if one.problem or other.problem or one.blocks != other.blocks
        ]
        self.unchanged += len(items) - len(changed)
        return changed

    async def send_small(self, items: list[Item]) -> None:
        """All files, or all links."""
        if items[0].target is not None:
            await self._commit_small([(item, {"target": item.target}) for item in items])
        elif fetched := await self._fetch(items):
            await self._commit_small(fetched)

    async def _fetch(self, items: list[Item]) -> list[tuple[Item, Fields]]:
        paths = [_join(self.source_root, item.name) for item in items]
        limit = max(item.size for item in items) + _GROWTH_BYTES
        result = await self.source.call("fetch", {"paths": paths, "limit": limit})
        fetched = []
        for item, piece in zip(items, _answers(result, _Piece, len(items)), strict=True):
            if piece.problem is None:
                fetched.append((item, {"data": piece.data, "crc": piece.crc}))
            else:
                self.fail(item.name, piece.problem)
        return fetched

    async def _commit_small(self, batch: list[tuple[Item, Fields]]) -> None:
        items = [item for item, _ in batch]
        files = [self._described(item) | content for item, content in batch]
        params, paths = {"files": files, "within": self.root}, [file["path"] for file in files]
        change = Change("write_many", params, paths, follows=items[0].target is None)
        try:
            outcomes = _answers(await mutate(self.destination, change), Problem, len(items))
        except FarhandError as error:
            if error.code != "fenced" or len(batch) == 1:
                return self._fail_or_raise(items, error)
            for one in batch:  # to find the one that is fenced
                await self._commit_small([one])
            return None
        for item, outcome in zip(items, outcomes, strict=True):
            if outcome.problem is None:
                self._files += 1
                self._bytes += item.size
            else:
                self.fail(item.name, outcome.problem)
        await self._advance(sum(item.size for item in items))

    def _described(self, item: Item) -> Fields:
        return {"path": _join(self.root, item.name), "mode": item.mode, "mtime_ns": item.mtime_ns}

    def _fail_or_raise(self, items: list[Item], error: FarhandError) -> None:
        if error.code in _FATAL:
            raise error
        for item in items:
            self.fail(item.name, error.message)

    async def send_large(self, item: Item) -> None:
        try:
            for _ in range(_RESUMES):
                with suppress(LinkLost):
                    return await self._stream(item)
            await self._stream(item)
        except FarhandError as error:
            self._fail_or_raise([item], error)

    async def _stream(self, item: Item) -> None:
        params, resumable = self._described(item), item.size >= _RESUMABLE_BYTES
        path = params["path"]
        async with open_upload(
            self.destination, path, mode=item.mode, resumable=resumable, within=self.root
        ) as upload:
            upload.expect(item.size)
            try:
                await self._pour(item, upload)
                params |= {"upload": await upload.complete(), "within": self.root}
                change = Change("write", {**params, "in_place": False}, [path], resendable=False)
                await mutate(self.destination, change)
            except FarhandError as error:
                self._done -= upload.size
                upload.worth_keeping = error.code in _FATAL
                raise
        self._files += 1
        self._bytes += upload.size

    async def _pour(self, item: Item, upload: Upload) -> None:
        path = _join(self.source_root, item.name)
        changed = changed_during_copy(path)

        async def on_part(part: Fields) -> None:
            piece = checked(part, _Piece)
            if upload.size + len(piece.data) > 2 * item.size:  # a host could go on for ever
                raise changed
            await upload.send(piece.data, piece.crc)
            await self._advance(len(piece.data))

        version = await self._resume(upload, path, item.size)
        params = {"path": path, "start": upload.size}
        poured = await self.source.call("pour", params, on_part, may_retry=lambda: False)
        if poured.get("size") != upload.size or version not in (None, poured.get("version")):
            raise changed

    async def _resume(self, upload: Upload, source_path: str, size: int) -> str | None:
        """Keep the blocks of an earlier attempt that match the source, and say which version."""
        if not upload.staged.size:
            return None
        whole_blocks = min(upload.staged.size, size) // BLOCK_BYTES * BLOCK_BYTES
        (ours,), (theirs,) = await self._digests([(source_path, upload.staged.path)], whole_blocks)
        same = len(commonprefix([ours.blocks, theirs.blocks]))  # noqa: RUF071 (not paths)
        agreed = min(same // DIGEST_BYTES * BLOCK_BYTES, whole_blocks)
        await upload.restart_at(agreed)
        self._resumed += agreed
        await self._advance(agreed)
        return ours.version if agreed else None

    async def stamp(self, directories: list[Item]) -> None:
        """Last, and deepest first: filling a directory changes its time, and needs its mode."""
        directories = directories[::-1]
        for start in range(0, len(directories), _STAMPS_PER_CALL):
            items = directories[start : start + _STAMPS_PER_CALL]
            params = {"directories": [self._described(item) for item in items], "within": self.root}
            result = await self.destination.call("stamp_directories", params)
            for item, outcome in zip(items, _answers(result, Problem, len(items)), strict=True):
                if outcome.problem is not None:
                    self.fail(item.name, outcome.problem)
