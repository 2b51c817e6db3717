"""One pass of a sync.

The source lists its names with their digests, part by part. The destination holds each part against
what it has and against its record, and answers only with what differs. Those files then move as in
a copy, each on condition that it is still the version that was judged. Removals come last, when the
whole source is known to have been read.
"""

from dataclasses import replace

from farhand.daemon.hosts.link import checked
from farhand.daemon.methods.copying import NO_PATH, is_plain, item_of, refused, typed_name
from farhand.daemon.methods.sending import Sender, open_sender
from farhand.daemon.methods.syncing.removal import Remover, Spool
from farhand.daemon.methods.syncing.report import SyncTransfer
from farhand.daemon.methods.transfer import MAX_FAILURES, Item
from farhand.daemon.requests.exchange import Fields
from farhand.protocol import results
from farhand.protocol.errors import FarhandError
from farhand.worker.contract import sync_operations
from farhand.worker.contract.files import ABSENT, CHANGED_SINCE_SYNC, ancestors

Differences = list[tuple[Item, sync_operations.Difference]]
_REFUSALS = {"conflict", "problem", "respelled"}
_MAX_CLOSED_DIRECTORIES = 2_000_000


async def run_pass(transfer: SyncTransfer, changed: list[str] | None = None) -> results.SyncResult:
    """With `changed`, only those names and all beneath them are looked at."""
    request = transfer.request
    with Spool() as extras:
        async with open_sender(transfer) as sender:
            one = _Pass(transfer, sender, extras, defers=request.delete and request.force)
            listed = await one.list_and_send(changed)
        await _delete(transfer, extras, "is empty" if listed["empty"] else one.source_trouble)
    if one.deferred:
        with Spool() as extras:
            async with open_sender(transfer) as sender:
                again = _Pass(transfer, sender, extras, defers=False)
                await again.list_and_send(one.deferred)
        await transfer.stamp(again.closed_directories)
    await transfer.stamp(one.closed_directories)
    return transfer.summary(listed)


async def _delete(transfer: SyncTransfer, extras: Spool, source_trouble: str | None) -> None:
    remover = Remover(transfer)
    if source_trouble is None or transfer.request.force:
        return await remover.remove_extras(extras)
    for batch in extras.batches():
        if await remover.lacking(batch):
            return transfer.conflict(".", f"nothing was deleted, since the source {source_trouble}")


class _Pass:
    def __init__(
        self, transfer: SyncTransfer, sender: Sender, extras: Spool, *, defers: bool
    ) -> None:
        # Names that cannot be made until the destination's other spelling of them is deleted.
        self.deferred: list[str] = []
        self._defers = defers and not transfer.request.dry_run
        self.closed_directories: list[Item] = []  # read-only ones, which get their modes last
        self.source_trouble: str | None = None
        self._transfer = transfer
        self._request = transfer.request
        self._sender = sender
        self._extras = extras
        self._left: set[str] = set()  # directories that the destination does not have, or get
        self._top: Item | None = None

    async def list_and_send(self, changed: list[str] | None) -> sync_operations.ListSummary:
        request = self._request
        listing = sync_operations.List(request.path, request.exclude, request.all, changed)
        return await self._transfer.source.call(
            sync_operations.SYNC_LIST, listing, self._take, may_retry=lambda: self._top is None
        )

    async def _take(self, fields: Fields) -> None:
        part, transfer = checked(fields, sync_operations.ListPart), self._transfer
        transfer.source_root = transfer.source_root or part["real"]
        items = []
        for entry in part["entries"]:
            if "problem" in entry:
                transfer.fail(entry.get("name", ""), entry["problem"])
                if entry.get("type") != "other":
                    self.source_trouble = "could not all be read"
            elif not self._is_left(item := self._admit(entry)):
                items.append(item)
        if self._top is None:
            return
        differences = await self._compare(items, part)
        blocked = {item.name for item, found in differences if "in_the_way" in found}
        if blocked and not self._request.dry_run:

            def waits(item: Item) -> bool:
                return item.name in blocked or not blocked.isdisjoint(ancestors(item.name))

            await self._act([item for item in items if not waits(item)], differences)
            stuck = await self._clear_the_way(differences)
            items = [i for i in items if waits(i) and i.name not in stuck and not self._is_left(i)]
            differences = await self._compare(items, None)
        elif blocked:
            stuck = await self._clear_the_way(differences)
            items = [item for item in items if item.name not in stuck]
        await self._act(items, differences)

    def _admit(self, entry: sync_operations.Listed) -> Item:
        """The destination follows no link beneath the top, so any plain name is safe."""
        item = item_of(entry)
        item.digest, item.base = entry.get("digest", ""), entry.get("base", "")
        if self._top is None:
            fits = item.name == "" and item.kind in ("file", "directory")
            self._top = item
        else:
            wanted = self._request.all or ".git" not in item.name.split("/")
            fits = self._top.kind == "directory" and wanted and is_plain(item.name)
        if not fits or item.kind == "other" or NO_PATH.search(item.target or ""):
            raise refused(item)
        return item

    def _is_left(self, item: Item) -> bool:
        """A directory that could not be made is one failure, however much it holds."""
        return bool(self._left) and not self._left.isdisjoint(ancestors(item.name))

    async def _compare(
        self, items: list[Item], part: sync_operations.ListPart | None
    ) -> Differences:
        transfer, request = self._transfer, self._request
        entries = [(item.name, item.kind, item.mode, item.digest) for item in items]
        compare = sync_operations.Compare(
            transfer.root or None, None, entries, [], request.dry_run, request.force, transfer.id
        )
        compare.bases = {item.name: item.base for item in items if item.base}
        if part is not None:
            if not transfer.root:
                identity = part["identity"] if self._sender.on_one_machine else None
                compare.place = sync_operations.Place(
                    request.to, typed_name(request.path), part["real"], identity, request.delete
                )
            for span in part["spans"]:
                if span["directory"] and not is_plain(span["directory"]):
                    raise refused(Item(span["directory"], "directory", 0, 0, None, None))
                compare.unfinished = None if span["last"] is None else span["directory"]
                if request.delete:
                    compare.spans.append((span["directory"], span["after"], span["last"]))
        answer = await transfer.destination.call(
            sync_operations.SYNC_COMPARE, compare, self._extras.take_part
        )
        transfer.root = transfer.root or answer["root"]
        if any(found.get("index", len(items)) >= len(items) for found in answer["differences"]):
            raise FarhandError("io_error", "the host answered for the wrong number of files")
        return [(items[found["index"]], found) for found in answer["differences"]]

    async def _clear_the_way(self, differences: Differences) -> set[str]:
        """Remove what has a name that the source gives to another kind. Returns what stayed."""
        remover = Remover(self._transfer)
        obstacles: list[sync_operations.Extra] = [
            {"name": item.name, "type": found["in_the_way"], "version": found.get("version", "")}
            for item, found in differences
            if "in_the_way" in found and item.name
        ]
        directories = [each["name"] for each in obstacles if each["type"] == "directory"]
        if self._request.delete:
            with Spool() as contents:
                await remover.list_within(directories, contents)
                await remover.remove_extras(contents)
        full = [name for name in directories if name in remover.kept or not self._request.delete]
        for name in full:
            why = "something in it must stay" if self._request.delete else "deleting was not asked"
            self._transfer.fail(name, f"a directory at the destination has that name, and {why}")
        gone = await remover.remove([each for each in obstacles if each["name"] not in full])
        stuck = {each["name"] for each in obstacles} - gone
        self._left |= stuck
        return stuck

    async def _act(self, items: list[Item], differences: Differences) -> None:
        transfer, dry_run = self._transfer, self._request.dry_run
        by_name = {item.name: found for item, found in differences}
        to_send, directories = [], []
        for item in items:
            found = by_name.get(item.name)
            if self._is_left(item):
                continue
            if found is None:
                transfer.result["unchanged"] += item.kind != "directory"
            elif found.keys() & _REFUSALS or ("in_the_way" in found and not dry_run):
                self._leave(item, found)
            elif item.kind == "directory":
                if "action" in found or "in_the_way" in found:
                    action = found.get("action", "created")
                    directories.append(transfer.change(action, item.name, item.kind))
                if "closed_mode" in found:
                    self._close_later(replace(item, mode=found["closed_mode"], mtime_ns=None))
            else:
                item.replaces = found.get("version", ABSENT)[:200]
                item.is_new = found.get("action") != "updated"
                item.sets_mode = found.get("sets_mode", item.is_new)
                to_send.append(item)
        await transfer.announce(directories)
        if dry_run:
            await transfer.landed([(item, item.size) for item in to_send])
        else:
            await self._sender.send(to_send)

    def _leave(self, item: Item, found: sync_operations.Difference) -> None:
        if "problem" in found:
            self._transfer.fail(item.name, found["problem"])
        elif "respelled" in found and self._defers and len(self.deferred) < MAX_FAILURES:
            self.deferred.append(item.name)
        elif "respelled" in found:
            self._transfer.fail(item.name, "the destination takes it for a name spelled otherwise")
            # Under its other spelling, the same file would seem to be one that the source lacks.
            self.source_trouble = "has a name that the destination spells otherwise"
        else:
            self._transfer.conflict(item.name, found.get("conflict", CHANGED_SINCE_SYNC))
        if item.kind == "directory":
            self._left.add(item.name)

    def _close_later(self, directory: Item) -> None:
        if len(self.closed_directories) >= _MAX_CLOSED_DIRECTORIES:
            raise FarhandError(
                "too_large",
                f"a sync takes {_MAX_CLOSED_DIRECTORIES:,} read-only directories at most",
            )
        self.closed_directories.append(directory)
