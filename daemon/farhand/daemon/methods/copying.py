"""The copy method: from any host to any host, through the daemon."""

import posixpath
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Literal

import msgspec
import trio

from farhand.daemon.hosts.link import Fields, Link, checked
from farhand.daemon.methods.transfer import Item, Problem, Transfer
from farhand.daemon.policy.policy import Access
from farhand.daemon.requests.exchange import Exchange
from farhand.daemon.requests.route import chosen_host, open_route
from farhand.daemon.requests.upload import FAR_SECONDS
from farhand.daemon.settings import LOCAL
from farhand.protocol import requests
from farhand.protocol.errors import FarhandError

_BATCH_FILES = 32
_BATCH_BYTES = 1 << 20  # also the size above which a file travels alone
_NEAR_SLOTS, _FAR_SLOTS = 4, 32  # each stands for a batch's worth of bytes on their way
_MAX_DIRECTORIES = 2_000_000
_NO_PATH = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # what no file name decodes to


class _Row(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(max_length=requests.MAX_PATH_CHARACTERS)]
    problem: str | None = None
    type: Literal["file", "directory", "symlink"] = "file"
    size: Annotated[int, msgspec.Meta(ge=0)] = 0
    mode: Annotated[int, msgspec.Meta(ge=0, le=0o7777)] = 0
    mtime_ns: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] = 0
    target: Annotated[str, msgspec.Meta(max_length=requests.MAX_PATH_CHARACTERS)] = ""

    def item(self) -> Item:
        if self.type == "symlink":
            return Item(self.name, 0, 0, self.mtime_ns, self.target)
        # The copy belongs to whoever makes it, so it must not run with their identity.
        mode = self.mode if self.type == "directory" else self.mode & 0o1777
        return Item(self.name, self.size, mode, self.mtime_ns, None)

    @property
    def parent(self) -> str:
        return self.name.rpartition("/")[0]


class _Scanned(msgspec.Struct):
    real: str
    identity: str
    entries: list[_Row]


class _Found(Problem):
    size: int | None = None
    mtime_ns: int = 0
    mode: int = 0
    target: str | None = None

    def resembles(self, item: Item) -> bool:
        """Some hosts and filesystems keep only whole seconds."""
        same_time = abs(self.mtime_ns - item.mtime_ns) < 10**9
        return same_time and (self.size, self.mode) == (item.size, item.mode)


class _Survey(msgspec.Struct):
    root: str
    found: list[_Found]


async def copy(exchange: Exchange, request: requests.Copy) -> Fields:
    origin = chosen_host(exchange, request.host)
    target = chosen_host(exchange, request.to_host or origin)

    def side(host: str, cwd: str | None) -> requests.OnHost:
        # sudo is for the remote end, unless there is none.
        sudo = request.sudo and (host != LOCAL or origin == target)
        return requests.OnHost(host=host, cwd=cwd, sudo=sudo)

    source = await open_route(exchange, side(origin, request.cwd), Access.READ)
    destination = await open_route(
        exchange, side(target, request.cwd if origin == target else None), Access.WRITE
    )
    transfer = Transfer(source, destination, progress=request.progress)
    try:
        async with trio.open_nursery() as nursery:
            tree = _Tree(transfer, request, nursery)
            scanned = await tree.scan()
    except ExceptionGroup as group:  # before Python 3.11.4, `except*` would wrap it again
        if not all(isinstance(error, FarhandError) for error in group.exceptions):
            raise
        raise group.exceptions[0] from None
    await transfer.stamp(tree.directories)
    exchange.host = origin
    return {**transfer.summary(), "hidden": scanned.get("hidden"), "to_host": target}


class _Tree:
    """Sorts what the source lists into what to skip, what to batch and what to stream."""

    def __init__(self, transfer: Transfer, request: requests.Copy, nursery: trio.Nursery) -> None:
        self.directories: list[Item] = []
        self._transfer = transfer
        self._request = request
        self._nursery = nursery
        self._known_directories: set[str] = set()
        self._refused: set[str] = set()  # directories that the destination could not make
        self._begun = False
        self._links: list[Link] = []
        self._slots: trio.Semaphore | None = None
        self._most_slots = 0  # that one file may take

    async def scan(self) -> Fields:
        transfer = self._transfer
        for route in (transfer.destination, transfer.source):
            route.exchange.host = route.host.name  # whichever fails is the one to name
            self._links.append(await route.link())
        params = {"path": self._request.path, "recursive": self._request.recursive}
        return await transfer.source.call(
            "scan", params, self._take, may_retry=lambda: not self._begun
        )

    async def _take(self, part: Fields) -> None:
        scanned, transfer = checked(part, _Scanned), self._transfer
        rows = [row for row in scanned.entries if self._admit(row) and self._has_place(row)]
        if not rows:
            return
        transfer.source_root = transfer.source_root or scanned.real
        items: list[Item] = []
        alike: list[Item] = []
        for row, there in zip(rows, await self._survey(scanned, rows), strict=True):
            item = row.item()
            if not self._has_place(row):
                continue
            if there.problem is not None:
                transfer.fail(row.name, there.problem)
                self._refused.add(row.name)
            elif row.type == "directory":
                self.directories.append(item)
            elif row.type == "symlink" and there.target == row.target:
                transfer.unchanged += 1
            elif row.type == "file" and there.resembles(item):
                alike.append(item)
            else:
                items.append(item)
        await self._dispatch(items)
        await self._dispatch(await transfer.changed_among(alike))

    def _admit(self, row: _Row) -> bool:
        """A name must be the top, first and once, or a plain name in a directory already listed."""
        if row.problem is not None:
            self._transfer.fail(row.name, row.problem)
            return False
        if self._begun:
            plain = row.name.rpartition("/")[2] not in ("", ".", "..") and row.name[0] != "/"
            fits = plain and row.parent in self._known_directories
        else:
            wanted = row.type == "file" or (row.type == "directory" and self._request.recursive)
            fits = wanted and row.name == ""
        if not fits or _NO_PATH.search(row.name + row.target):
            raise FarhandError(
                "io_error", f"the source sent a {row.type} named {row.name!r}, which is refused"
            )
        self._begun = True
        if row.type == "directory":
            self._known_directories.add(row.name)
        if len(self._known_directories) > _MAX_DIRECTORIES:
            raise FarhandError(
                "too_large", f"a copy takes {_MAX_DIRECTORIES:,} directories at most"
            )
        return True

    def _has_place(self, row: _Row) -> bool:
        """A directory that could not be made is one failure, however much it holds."""
        if row.parent not in self._refused:
            return True
        if row.type == "directory":
            self._refused.add(row.name)
        return False

    async def _survey(self, scanned: _Scanned, rows: list[_Row]) -> list[_Found]:
        transfer = self._transfer
        # The name is the one that the user typed, never one that the source chose.
        name = posixpath.basename(self._request.path.rstrip("/"))
        source = {"real": scanned.real, "identity": scanned.identity}
        source["name"] = "" if name in (".", "..", "~") else name
        params = {
            "path": self._request.to,
            "source": {
                **source,
                "same_machine": len({link.greeting.machine for link in self._links}) == 1,
            },
            "entries": [{"name": row.name, "type": row.type} for row in rows],
            "root": transfer.root or None,
        }
        survey = checked(await transfer.destination.call("survey", params), _Survey)
        if len(survey.found) != len(rows):
            raise FarhandError("io_error", "the destination answered for the wrong number of files")
        transfer.root = survey.root
        return survey.found

    async def _dispatch(self, items: list[Item]) -> None:
        self._transfer.total += sum(item.size for item in items)
        for links in (False, True):
            batch: list[Item] = []
            size = 0
            for item in (item for item in items if (item.target is not None) == links):
                if item.size > _BATCH_BYTES:
                    await self._start(partial(self._transfer.send_large, item), item.size)
                    continue
                batch.append(item)
                size += item.size
                if len(batch) >= _BATCH_FILES or size >= _BATCH_BYTES:
                    await self._start(partial(self._transfer.send_small, batch), size)
                    batch, size = [], 0
            if batch:
                await self._start(partial(self._transfer.send_small, batch), size)

    async def _start(self, job: Callable[[], Awaitable[None]], size: int) -> None:
        """A stream fills the link by itself, and holds a window's memory, so two are enough."""
        if self._slots is None:
            far = any(link.round_trip > FAR_SECONDS for link in self._links)
            self._slots = trio.Semaphore(_FAR_SLOTS if far else _NEAR_SLOTS)
            self._most_slots = self._slots.value // 2
        slots, needed = self._slots, min(max(size // _BATCH_BYTES, 1), self._most_slots)

        async def run() -> None:
            await job()
            for _ in range(needed):
                slots.release()

        for _ in range(needed):
            await slots.acquire()
        self._nursery.start_soon(run)
