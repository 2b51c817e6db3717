"""Reading results for display, which the daemon does for models and the CLI for people."""

from __future__ import annotations

from farhand.protocol.errors import HISTORY_OFF, NEEDS_PYTHON

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping
    from typing import Any


def size_text(size: float) -> str:
    if size < 1024:
        return f"{size:.0f}B"
    for unit in ("KB", "MB", "GB"):
        size /= 1024
        if size < 1024:
            return f"{size:.1f}{unit}"
    return f"{size / 1024:.1f}TB"


def not_kept_notice(result: Mapping[str, Any]) -> str | None:
    reason = result.get("not_kept")
    if reason in (None, HISTORY_OFF, NEEDS_PYTHON):
        return None
    return f"undo cannot take back {'all of ' * ('change' in result)}this: {reason}"


def searched_one_file(result: Mapping[str, Any]) -> bool:
    return bool(result.get("base", result["path"]).rstrip("/") != result["path"].rstrip("/"))


def listed_name(entry: Mapping[str, Any]) -> str:
    is_directory = entry.get("target_type", entry["type"]) == "directory"
    return f"{entry['name']}/" if is_directory else str(entry["name"])


def grep_rows(matches: Iterable[Mapping[str, Any]]) -> Iterator[tuple[str, int, str, str]]:
    """Each line to show: its path, its number, `:` for a match or `-` for context, and its text."""
    for match in matches:
        path, line = match["path"], match["line"]
        if before := match.get("before"):
            for number, text in enumerate(before, line - len(before)):
                yield path, number, "-", text
        yield path, line, ":", match["text"]
        for number, text in enumerate(match.get("after", ()), line + 1):
            yield path, number, "-", text
