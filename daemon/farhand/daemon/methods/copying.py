"""The copy method: from any host to any host, through the daemon."""

import posixpath
import re
import stat
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import trio

from farhand.daemon.hosts.link import Link, checked
from farhand.daemon.methods.large_files import send_large
from farhand.daemon.methods.transfer import Item, Transfer, one_each
from farhand.daemon.nurseries import open_nursery_with_one_error
from farhand.daemon.requests.exchange import Exchange, Fields
from farhand.daemon.requests.route import chosen_host, open_route
from farhand.daemon.requests.upload import FAR_SECONDS
from farhand.daemon.settings import LOCAL
from farhand.protocol import requests, results
from farhand.protocol.errors import FarhandError
from farhand.protocol.methods import Access
from farhand.worker.contract import operations
from farhand.worker.contract.files import folded

_BATCH_FILES = 32
_BATCH_BYTES = 1 << 20  # also the size above which a file travels alone
_NEAR_SLOTS, _FAR_SLOTS = 4, 32  # each stands for a batch's worth of bytes on their way
_MAX_DIRECTORIES = 2_000_000
_NO_PATH = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")  # what no file name decodes to


def _item(entry: operations.Entry) -> Item:
    name, kind = entry.get("name", ""), entry.get("type", "file")
    mtime_ns = entry.get("mtime_ns", 0)
    if kind == "symlink":
        return Item(name, kind, 0, 0, mtime_ns, entry.get("target", ""))
    # The copy belongs to whoever makes it, so it must not run with their identity.
    mode = entry.get("mode", 0) & (0o7777 if kind == "directory" else 0o1777)
    return Item(name, kind, entry.get("size", 0), mode, mtime_ns, None)


def _resembles(there: operations.Entry, item: Item, *, preserve: bool) -> bool:
    """Some hosts and filesystems keep only whole seconds."""
    same_time = abs(there.get("mtime_ns", 0) - item.mtime_ns) < 10**9
    right_mode = not preserve or there.get("mode") == item.mode
    return same_time and right_mode and there.get("size") == item.size


def _directory_to_stamp(there: operations.Entry, item: Item, *, preserve: bool) -> Item:
    if preserve or "mode" not in there:
        return item
    if there["mode"] & stat.S_IWUSR:
        return replace(item, keeps_mode=True)
    return replace(item, mode=there["mode"])  # a read-only directory is opened while it is filled


async def copy(exchange: Exchange, request: requests.Copy) -> results.CopyResult:
    origin = chosen_host(exchange, request.host)
    target = chosen_host(exchange, request.to_host or origin)

    def side(host: str, cwd: str | None) -> requests.OnHost:
        # sudo is for the remote end, unless there is none.
        sudo = request.sudo and (host != LOCAL or origin == target)
        return requests.OnHost(host=host, cwd=cwd, sudo=sudo)

    source = await open_route(exchange, side(origin, request.cwd), Access.READ)
    destination = await open_route(
        exchange, side(target, request.cwd if origin == target else None)
    )
    transfer = Transfer(source, destination, preserve=request.preserve, progress=request.progress)
    async with open_nursery_with_one_error() as nursery:
        tree = _Tree(transfer, request, nursery)
        scanned = await tree.scan()
    await transfer.stamp(tree.directories)
    exchange.host = origin
    return {**transfer.result, "path": transfer.root, "hidden": scanned["hidden"]}


class _Tree:
    """Sorts what the source lists into what to skip, what to batch and what to stream."""

    def __init__(self, transfer: Transfer, request: requests.Copy, nursery: trio.Nursery) -> None:
        self.directories: list[Item] = []
        self._transfer = transfer
        self._request = request
        self._nursery = nursery
        self._known_directories: set[str] = set()
        self._refused: set[str] = set()  # directories that the destination could not make
        self._siblings: tuple[str, dict[str, str]] = "", {}  # a directory, and its names by fold
        self._begun = False
        self._links: list[Link] = []
        self._slots: trio.Semaphore | None = None
        self._most_slots = 0  # that one file may take

    async def scan(self) -> operations.Scanned:
        transfer = self._transfer
        for route in (transfer.destination, transfer.source):
            route.exchange.host = route.host.name  # whichever fails is the one to name
            self._links.append(await route.link())
        request = operations.Scan(self._request.path, self._request.recursive)
        return await transfer.source.call(
            operations.SOURCE_SCAN, request, self._take, may_retry=lambda: not self._begun
        )

    async def _take(self, fields: Fields) -> None:
        part, transfer = checked(fields, operations.ScanPart), self._transfer
        listed: list[Item] = []
        for entry in part["entries"]:
            if "problem" in entry:
                transfer.fail(entry.get("name", ""), entry["problem"])
            elif self._has_parent(item := self._admit(_item(entry))):
                listed.append(item)
        if not listed:
            return
        transfer.source_root = transfer.source_root or part["real"]
        different: list[Item] = []
        alike: list[Item] = []
        preserve = self._request.preserve
        for item, there in zip(listed, await self._survey(part, listed), strict=True):
            if not self._has_parent(item):
                continue
            if "problem" in there:
                transfer.fail(item.name, there["problem"])
                self._refused.add(item.name)
            elif item.kind == "directory":
                self.directories.append(_directory_to_stamp(there, item, preserve=preserve))
            elif item.kind == "symlink" and there.get("target") == item.target:
                transfer.result["unchanged"] += 1
            elif item.kind == "file" and _resembles(there, item, preserve=preserve):
                alike.append(item)
            else:
                different.append(item)
        await self._dispatch(different)
        await self._dispatch(await transfer.changed_among(alike))

    def _admit(self, item: Item) -> Item:
        """A name must be the top, first and once, or a plain name in a directory already listed."""
        if self._begun:
            plain = item.name.rpartition("/")[2] not in ("", ".", "..") and item.name[0] != "/"
            fits = plain and item.parent in self._known_directories and item.kind != "other"
        else:
            wanted = item.kind == "file" or (item.kind == "directory" and self._request.recursive)
            fits = wanted and item.name == ""
        if not fits or _NO_PATH.search(item.name + (item.target or "")):
            raise FarhandError(
                "io_error", f"the source sent a {item.kind} named {item.name!r}, which is refused"
            )
        self._begun = True
        if item.kind == "directory":
            self._known_directories.add(item.name)
        if len(self._known_directories) > _MAX_DIRECTORIES:
            raise FarhandError(
                "too_large", f"a copy takes {_MAX_DIRECTORIES:,} directories at most"
            )
        return item

    def _has_parent(self, item: Item) -> bool:
        """A directory that could not be made is one failure, however much it holds."""
        if item.parent not in self._refused:
            return True
        if item.kind == "directory":
            self._refused.add(item.name)
        return False

    async def _survey(self, part: operations.ScanPart, items: list[Item]) -> list[operations.Entry]:
        transfer = self._transfer
        # The name is the one that the user typed, never one that the source chose.
        name = posixpath.basename(self._request.path.rstrip("/"))
        same_machine = len({link.greeting["machine"] for link in self._links}) == 1
        request = operations.Survey(
            self._request.to,
            root=transfer.root or None,
            source_name="" if name in (".", "..", "~") else name,
            source_real=part["real"],
            source_identity=part["identity"] if same_machine else None,
            entries=[(item.name, item.kind, item.mode) for item in items],
            twins=[(item.name, twin) for item in items if (twin := self._twin(item)) != item.name],
        )
        survey = await transfer.destination.call(operations.DESTINATION_SURVEY, request)
        transfer.root = survey["root"]
        return one_each(survey["found"], items)

    def _twin(self, item: Item) -> str:
        """The first name to differ from this at most in case. A directory is listed in one run."""
        if self._siblings[0] != item.parent:
            self._siblings = item.parent, {}
        return self._siblings[1].setdefault(folded(item.name), item.name)

    async def _dispatch(self, items: list[Item]) -> None:
        self._transfer.total += sum(item.size for item in items)
        for links in (False, True):
            batch: list[Item] = []
            size = 0
            for item in (item for item in items if (item.target is not None) == links):
                if item.size > _BATCH_BYTES:
                    await self._start(partial(send_large, self._transfer, item), item.size)
                    continue
                batch.append(item)
                size += item.size
                if len(batch) >= _BATCH_FILES or size >= _BATCH_BYTES:
                    await self._start(partial(self._transfer.send_small, batch), size)
                    batch, size = [], 0
            if batch:
                await self._start(partial(self._transfer.send_small, batch), size)

    async def _start(self, job: Callable[[], Awaitable[None]], size: int) -> None:
        """At most two streams run at once, as one can fill the link and each holds a window."""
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
