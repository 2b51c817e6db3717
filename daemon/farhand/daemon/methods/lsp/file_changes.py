"""Telling a server of files that changed behind its back, before it answers about them all.

Some servers, such as pyright, read a file once and leave watching to the editor, which cannot watch
a host. Their rename would then have the positions of an old text, and damage the new one.
"""

import posixpath

import trio

from farhand.daemon.hosts.link import checked
from farhand.daemon.methods.lsp.uris import file_uri
from farhand.daemon.requests.exchange import Fields
from farhand.daemon.requests.route import Route
from farhand.protocol import lsp
from farhand.protocol.errors import FarhandError
from farhand.protocol.lsp import Message
from farhand.worker.contract import operations

ABOUT_ALL_FILES = ("textDocument/rename", "textDocument/references", "workspace/willRenameFiles")
MAX_FILES = 100_000
CREATED, CHANGED, DELETED = 1, 2, 3
# A server looks for new files on a timer, and the protocol has no way to ask whether it is done.
RESCAN_SECONDS = 1


class FileChanges:
    def __init__(self, route: Route, root: str) -> None:
        self._route, self._root = route, root
        self._stamps: dict[str, str] | None = None
        self._looking = trio.Lock()
        self.is_partial = False  # whether the last look left files out

    async def look(self) -> list[Message]:
        """The protocol's FileEvents since the last look. The first look has none."""
        async with self._looking:
            try:
                now = await self._fetch()
            except FarhandError:
                self.is_partial = True
                return []
            before, self._stamps = self._stamps, now
        if before is None:
            return []
        kinds = dict.fromkeys(() if self.is_partial else before.keys() - now.keys(), DELETED)
        for name, stamp in now.items():
            if before.get(name) != stamp:
                kinds[name] = CHANGED if name in before else CREATED
        return [
            {"uri": file_uri(posixpath.join(self._root, name)), "type": kind}
            for name, kind in kinds.items()
        ]

    async def _fetch(self) -> dict[str, str]:
        stamps: dict[str, str] = {}

        async def take(part: Fields) -> None:
            stamps.update(checked(part, operations.StampsPart)["stamps"])
            if len(stamps) > MAX_FILES:
                raise FarhandError("io_error", "the host listed more files than it was asked for")

        result = await self._route.call(operations.LSP_STAMPS, operations.Stamps(MAX_FILES), take)
        self.is_partial = result["truncated"]
        return stamps


def notification(events: list[Message]) -> bytes:
    return lsp.encode({"method": "workspace/didChangeWatchedFiles", "params": {"changes": events}})
