"""The directories that a transaction's changes imply."""

from __future__ import annotations

from collections.abc import Sequence

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.changes import NOTHING, Change, State
from farhand.worker.contract.files import ancestors
from farhand.worker.system.primitives import System, kind_of

from .present import Present, Survey

_NEW_DIRECTORY = State("directory")


def with_directories(system: System, survey: Survey, changes: Sequence[Change]) -> list[Change]:
    """Add the parents that must be made, and the emptied directories beneath one that must go.

    Raises if a file or link is where a directory is needed, or a directory that must go is in use.
    """
    planned = {change.path: change for change in changes}
    for change in changes:
        if change.new.kind is not None:
            _add_parents(survey, planned, change.path)
        if change.old.kind == "directory" != change.new.kind:
            _add_emptied(system, survey, planned, change.path)
    return [planned[path] for path in sorted(planned)]


def _add_parents(survey: Survey, planned: dict[str, Change], path: str) -> None:
    for parent in filter(None, ancestors(path)):
        present, change = survey.at[parent], planned.get(parent)
        kind = present.kind if change is None else change.new.kind
        if kind == "directory":
            return
        if kind is not None:
            raise FarhandError("wrong_type", f"{path} cannot be made, since {parent} is a {kind}")
        if present.kind == "directory":
            raise FarhandError("exists", f"{parent} cannot be removed: {path} would be left in it")
        planned[parent] = Change(parent, present, _NEW_DIRECTORY)


def _add_emptied(system: System, survey: Survey, planned: dict[str, Change], top: str) -> None:
    waiting = [top]
    while waiting:
        directory = waiting.pop()
        paths = [f"{directory}/{name}" for name, _ in system.entries(directory)]
        for path, found in zip(paths, system.stat_each(paths)):
            change = planned.get(path)
            if change is None and found is not None and kind_of(found.mode) == "directory":
                survey.at[path] = Present(path, found)
                planned[path] = Change(path, survey.at[path], NOTHING)
                waiting.append(path)
            elif change is None or change.new.kind is not None:
                raise FarhandError(
                    "exists", f"{top} is a directory, and {path} would be left in it"
                )
