"""The names in a diff's headers. Each function raises ValueError with what is wrong."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Optional, Tuple

from .diff_syntax import QUOTED, unescaped

Names = Tuple[Optional[str], Optional[str]]  # the old and the new; None where there is no file
_NO_FILE = b"/dev/null"
_MAX_NAME_BYTES = 4096
_MAX_SPACES = 200  # in a name that only the line `diff --git` gives
_TIME = re.compile(rb" +\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?(?: [-+]\d\d:?\d\d)?$")
_NEAR_EPOCH = re.compile(
    rb"\s(1969-12-31|1970-01-01) (\d\d):(\d\d):00(?:\.0+)? ([-+])(\d\d):?(\d\d)\s*$"
)
# These characters are ignored in a name on HFS+, and a backslash separates names on Windows shares.
_IGNORED = dict.fromkeys((*range(0x200C, 0x2010), *range(0x202A, 0x202F), 0xFEFF))
_GIT_DIRECTORY = re.compile(r"(?i)(?:^|[/\\])(?:\.git|git~1)[. ]*(?:[/\\:]|$)")


def of_plain_diff(first: bytes, second: bytes, strip: int | None) -> Names:
    """From what follows `---` and `+++`. Such a diff never renames."""
    old, new = _label(first), _label(second)
    if old == new == _NO_FILE:
        raise ValueError("both names are /dev/null")
    if _NO_FILE in (old, new):
        name = new if old == _NO_FILE else old
        strip = int(name.startswith((b"a/", b"b/"))) if strip is None else strip
    else:
        strip = _depth(old, new) if strip is None else strip
        # Of `file` and `file.new`, the shorter is meant.
        shorter, longer = (_without_prefix(each, strip) for each in (old, new))
        name = old if longer is None or (shorter and longer.startswith(shorter)) else new
    checked = _checked(name, strip)
    created, deleted = old == _NO_FILE or _is_epoch(first), new == _NO_FILE or _is_epoch(second)
    if created and deleted:  # as in a tree whose times were all set to zero
        created, deleted = old == _NO_FILE, new == _NO_FILE
    return None if created else checked, None if deleted else checked


def of_git_diff(title: bytes, fields: Mapping[bytes, bytes], strip: int | None) -> Names:
    """`title` follows `diff --git`, and `fields` are the other lines by their first words."""
    labels = [_label(fields[key]) if key in fields else None for key in (b"---", b"+++")]
    created = b"new file mode" in fields or labels[0] == _NO_FILE
    deleted = b"deleted file mode" in fields or labels[1] == _NO_FILE
    moves = [way for way in (b"rename", b"copy") if {way + b" from", way + b" to"} & fields.keys()]
    if created + deleted + len(moves) > 1:
        raise ValueError("a file can be only one of new, deleted, renamed and copied")
    if moves:
        sides = [fields.get(moves[0] + end) for end in (b" from", b" to")]
        if sides[0] is None or sides[1] is None:
            raise ValueError("a rename or a copy needs both a `from` and a `to`")
        # These lines never have a prefix such as a/.
        old, new = (_checked(_label(side or b""), max((strip or 0) - 1, 0)) for side in sides)
    else:
        pair = _title_names(title, strip) or labels
        if pair[0] is None or pair[1] is None or _NO_FILE in pair:
            raise ValueError("the two names after `diff --git` must be the same")
        depth = _depth(pair[0], pair[1]) if strip is None else strip
        old, new = _checked(pair[0], depth), _checked(pair[1], depth)
    for label, name in zip(labels, (old, new)):
        if label not in (None, _NO_FILE) and not _normal(label or b"").endswith(name):
            raise ValueError(f"the header names both {name!r} and {_text(label or b'')!r}")
    return None if created else old, None if deleted else new


def _title_names(title: bytes, strip: int | None) -> list[bytes | None] | None:
    for old, new in _divisions(title):
        depth = _depth(old, new) if strip is None else strip
        if _without_prefix(old, depth) == _without_prefix(new, depth):
            return [old, new]
    return None


def _divisions(title: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Names are not quoted for having spaces, so any space may be the one between the two."""
    if len(title) > 10 * _MAX_NAME_BYTES:  # Quoting can make a name four times as long.
        raise ValueError("the names are too long")
    for space in islice(re.finditer(b" ", title), 2 * _MAX_SPACES):
        yield _unquoted(title[: space.start()]), _unquoted(title[space.end() :])


def _unquoted(text: bytes) -> bytes:
    match = QUOTED.fullmatch(text)
    return text if match is None else unescaped(match[1])


def _label(text: bytes) -> bytes:
    """The name, without the time that may follow it."""
    text = text[: 5 * _MAX_NAME_BYTES].rstrip(b"\r\n")
    if match := QUOTED.match(text):
        return unescaped(match[1])
    if b"\t" in text:
        return text.partition(b"\t")[0]
    time = _TIME.search(text, max(len(text) - 60, 0))
    return text if time is None else text[: time.start()]


def _is_epoch(text: bytes) -> bool:
    """`diff -N` gives a missing file the time zero, in the local zone."""
    match = _NEAR_EPOCH.search(text[-60:])
    if match is None:
        return False
    local = int(match[2]) * 60 + int(match[3]) - 24 * 60 * (match[1] == b"1969-12-31")
    return local == (int(match[5]) * 60 + int(match[6])) * (-1 if match[4] == b"-" else 1)


def _depth(old: bytes, new: bytes) -> int:
    """A first directory is a prefix, such as a/, only if the two names differ in it."""
    (old_top, old_slash, _), (new_top, new_slash, _) = old.partition(b"/"), new.partition(b"/")
    return int(bool(old_slash and new_slash) and old_top != new_top and b"" != new_top != b".")


def _without_prefix(name: bytes, strip: int) -> bytes | None:
    parts = re.sub(b"//+", b"/", name).split(b"/", strip)
    return parts[strip] if len(parts) > strip else None


def _text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def _normal(name: bytes) -> str:
    return "/".join(part for part in _text(name).split("/") if part not in ("", "."))


def _checked(given: bytes, strip: int) -> str:
    """A name that leads down from the patch's directory, and nowhere else."""
    name, shown = _without_prefix(given, strip), repr(_text(given)[:200])
    if name is None:
        raise ValueError(f"{shown} has fewer than {strip} directories to strip")
    if len(name) > _MAX_NAME_BYTES or b"\0" in name or not _normal(name) or name.endswith(b"/"):
        raise ValueError(f"{shown} cannot be a file's name")
    if name.startswith(b"/") or b".." in name.split(b"/"):
        raise ValueError(f"{shown} leads out of the directory; names must be relative to it")
    if _GIT_DIRECTORY.search(_text(name).translate(_IGNORED)):
        raise ValueError(f"{shown} is in .git, where a diff could plant a hook")
    return _normal(name)
