"""Looks that were sent at the start of one call, ahead of the primitives that will want them."""

import os
import secrets
from collections.abc import Iterator, Sequence
from itertools import chain

from farhand.worker.system.primitives import Foresight, Stat

from .channel import Request, chained
from .parsing import parse_stat
from .quoting import absolute
from .replies import SKIPPED

HEAD_BYTES = 1 << 16
_ENTRIES_BYTES = 64 << 20
_ARGUMENT_BYTES = 48 << 10  # of paths for one program: well within any system's limit
_STAT_BYTES = 512  # of fields for one path
_EXAMINED_ENTRIES = 500  # a larger directory would take longer to examine than a round trip does
_PATH_BYTES = 4096


def stat_request(path: str, *, follow: bool = True) -> Request:
    return Request("fh_stat", "", "-L" if follow else "--", absolute(path), path=path)


def head_request(path: str) -> Request:
    return Request("fh_read", absolute(path), 0, HEAD_BYTES, path=path, limit=HEAD_BYTES)


def entries_request(directory: str) -> Request:
    return Request("fh_entries", absolute(directory), path=directory, limit=_ENTRIES_BYTES)


class Survey:
    """The status of many paths, with no link followed and no reason for any failure."""

    def __init__(self, paths: Sequence[str] = (), directory: str | None = None) -> None:
        self._paths = paths
        self._separator = separator = secrets.token_hex(8).encode()
        self.requests = [
            Request("fh_stat", separator, "--", *batch, limit=_room_for(batch))
            for batch in _batches(paths)
        ]
        if directory is not None:
            words = ("fh_stat_entries", separator, directory, _EXAMINED_ENTRIES)
            limit = _EXAMINED_ENTRIES * (_PATH_BYTES + _STAT_BYTES)
            self.requests.append(Request(*words, limit=limit))

    def results(self, style: str) -> dict[str, Stat | None]:
        stats: dict[str, Stat] = {}
        for request in self.requests:
            output = request.reply()._replace(status=0).checked(None)  # some may be missing
            stats.update(parse_stat(style, record) for record in output.split(self._separator)[1:])
        return {**stats, **{p: stats.get(os.fsdecode(os.fsencode(p))) for p in self._paths}}


class Looks:
    """Each table is by path. `Attempt` has the host confirm those that a change depends on."""

    def __init__(self, style: str) -> None:
        self._style = style
        self.resolutions: dict[str, Request] = {}
        self.stats: dict[str, Request] = {}  # with no link followed
        self.heads: dict[str, Request] = {}
        self.entries: dict[str, Request] = {}
        self.lists: list[list[str]] = []  # of the paths that were examined together
        self._surveys: list[Survey] = []
        self._surveyed: dict[str, Stat | None] = {}

    def requests_for(self, foresight: Foresight) -> list[Request]:
        """The caller must send these."""
        requests = []
        for path in foresight.named:
            resolve = Request("fh_resolves_to_itself", absolute(path), path=path)
            self.resolutions[path] = resolve
            self.stats[path] = stat_request(path, follow=False)
            looks = [self.stats[path]]
            if foresight.content:
                self.heads[path] = head_request(path)
                looks.append(self.heads[path])
            if foresight.entries:
                self.entries[path] = entries_request(path)
                looks.append(self.entries[path])
            if foresight.entries_examined:
                self._surveys.append(Survey(directory=path))
                looks += self._surveys[-1].requests
            # The policy has yet to judge where a link leads, so nothing there is looked at.
            requests += chained([resolve], looks)
        self.lists += map(list, foresight.examined)
        self._surveys.append(Survey([*dict.fromkeys(chain(*foresight.examined))]))
        return requests + self._surveys[-1].requests

    @property
    def surveyed(self) -> dict[str, Stat | None]:
        while self._surveys:
            self._surveyed.update(self._surveys.pop(0).results(self._style))
        return self._surveyed


def answered(request: Request | None) -> Request | None:
    return None if request is None or request.reply().status == SKIPPED else request


def _room_for(paths: list[bytes]) -> int:
    return sum(len(path) + _STAT_BYTES for path in paths)


def _batches(paths: Sequence[str]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for path in paths:
        raw = os.fsencode(absolute(path))
        if batch and size + len(raw) > _ARGUMENT_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(raw)
        size += len(raw) + 9  # with its terminator and pointer
    if batch:
        yield batch
