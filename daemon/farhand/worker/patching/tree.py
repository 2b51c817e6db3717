"""The files of a patch as they would be after its parts so far. Nothing here touches the disk."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.changes import NOTHING, Change, State
from farhand.worker.calls.failures import too_large
from farhand.worker.calls.problems import Problems
from farhand.worker.commit.present import Present
from farhand.worker.contract.files import ancestors
from farhand.worker.contract.limits import MAX_WHOLE_FILE_BYTES

if TYPE_CHECKING:
    from farhand.protocol.results import Kind

_MAX_NEW_BYTES = 512 << 20  # of all the new contents, which are held in memory


class Entry(NamedTuple):
    """A file or a link. `content` and `mode` are None while they are those of its origin."""

    kind: Kind
    origin: Present | None  # what it was before the patch, wherever it has been moved since
    content: bytes | None = None
    mode: int | None = None

    @property
    def current_mode(self) -> int | None:
        return self.origin.mode if self.mode is None and self.origin else self.mode

    def read(self, label: str) -> bytes:
        if self.content is not None or self.origin is None:
            return self.content or b""
        content = self.origin.read(MAX_WHOLE_FILE_BYTES)
        if content is None:
            size = self.origin.found.size if self.origin.found else 0
            raise too_large(label, size, MAX_WHOLE_FILE_BYTES, "for a patch of its content")
        return content


class Tree:
    """Its paths are resolved ones. `labels` has the name that messages give each."""

    def __init__(self, present: Mapping[str, Present], labels: Mapping[str, str]) -> None:
        self.present = present
        self.labels = labels
        self.problems = Problems()
        self.notes: list[str] = []
        self.entries: dict[str, Entry | None] = {}
        self._new_bytes = 0
        for real, label in labels.items():
            found = present[real]
            is_entry = found.kind in ("file", "symlink")
            self.entries[real] = Entry(found.kind, found) if found.kind and is_entry else None
            with self.problems.about(label):
                if problem := found.why_stale():
                    raise FarhandError("stale", f"{label} {problem}", version=found.version)

    def require(self, real: str, entry: Entry | None) -> Entry:
        if entry is not None:
            return entry
        label, kind = self.labels[real], self.present[real].kind
        if kind in ("directory", "other"):
            what = "a directory" if kind == "directory" else "a special file"
            raise FarhandError("wrong_type", f"{label} is {what}, and a patch takes only files")
        self._require_way(real)
        raise FarhandError("not_found", f"{label} does not exist")

    def require_free(self, real: str) -> None:
        if self.entries[real] is not None or self.present[real].kind == "other":
            raise FarhandError("exists", f"{self.labels[real]} already exists")

    def put(self, real: str, entry: Entry) -> None:
        replaced = self.entries[real]
        self._new_bytes += len(entry.content or b"") - len((replaced and replaced.content) or b"")
        if self._new_bytes > _MAX_NEW_BYTES:
            raise too_large("the new content", self._new_bytes, _MAX_NEW_BYTES, "for one patch")
        if entry.kind == "symlink" and (entry.content == b"" or 0 in (entry.content or b"")):
            problem = "would be a link whose target is empty or holds a NUL"
            raise FarhandError("invalid_request", f"{self.labels[real]} {problem}")
        self.entries[real] = entry

    def _require_way(self, real: str) -> None:
        for above in filter(None, ancestors(real)):
            found = self.entries[above] if above in self.entries else self.present[above]
            if found is not None and found.kind not in (None, "directory"):
                label, name = self.labels[real], os.path.basename(above)
                what = "a symbolic link, which a diff never follows"
                what = what if found.kind == "symlink" else "not a directory"
                raise FarhandError("wrong_type", f"{label} is beneath {name}, and that is {what}")

    def changes(self) -> list[Change]:
        """Raises the problems, if there were any."""
        changes = []
        for real, entry in self.entries.items():
            present = self.present[real]
            with self.problems.about(self.labels[real]):
                if entry is not None:
                    self._require_way(real)
                    changes += _change_to(entry, present)
                elif present.kind in ("file", "symlink"):
                    changes.append(Change(real, present, NOTHING))
        self.problems.raise_any()
        return changes


def _change_to(entry: Entry, present: Present) -> list[Change]:
    kind, origin, content, mode = entry
    if origin is not None:
        content = None if content is not None and content == origin.read(len(content)) else content
        mode = None if mode == origin.mode else mode
    if origin is present and content is None and mode is None:
        return []
    source = None if origin is None or origin is present else origin.real
    return [Change(present.real, present, State(kind, content, mode), source)]
