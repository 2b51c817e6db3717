"""The paths of a patch that is given as edits, which the daemon and the worker must agree on."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from farhand.protocol import requests


def patched_paths(file: requests.FilePatch) -> list[tuple[str, bool]]:
    """Each with whether a final link is followed: one that is moved or deleted is meant itself."""
    if file.to is None:
        return [(file.path, not file.delete)]
    return [(file.path, False), (file.to, False)]
