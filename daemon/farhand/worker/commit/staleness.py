"""Whether a file is as the client that would change it takes it to be."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from farhand.worker.contract.files import ABSENT

if TYPE_CHECKING:
    from farhand.worker.contract.messages import VersionSource


def why_stale(
    version: str, expected: str | None, source: VersionSource, describe_change: Callable[[], str]
) -> str | None:
    """The rest of a sentence that starts with the file's name, or None if it is not stale."""
    if expected is None:
        return None
    if source == "relinked":
        return "is not the file that you read: the path leads elsewhere now; read it again"
    if expected == version:
        if source != "partly_read":
            return None
        return "has not been shown to you whole as it is now, so a write could lose the rest"
    if source == "unread":
        return "exists, and you have not read it; read it before you overwrite it"
    if version == ABSENT:
        return "no longer exists; read it again to confirm that, then retry"
    if source != "if_version":
        return f"has changed since you read it. {describe_change()}"
    if expected == ABSENT:
        return "already exists"
    return "is no longer the version you named"
