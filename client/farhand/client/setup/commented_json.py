"""JSON with comments and trailing commas, as several agents allow in their settings.

Those are blanked out, which leaves plain JSON in which everything has its original position. So
one member can be changed while the rest of the text stays as it is.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z)|\A\ufeff)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[]}}])")
_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: re.sub(".", " ", found[1]) if found[1] else found[0], text)


def _plain(text: str) -> str:
    return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return fields


def loads(text: str, *, unique_keys: bool = False) -> Any:
    plain = _plain(text).rstrip() or "{}"
    return json.loads(plain, object_pairs_hook=_unique if unique_keys else None)


def with_member(text: str, keys: Sequence[str], value: object) -> str:
    """Set the member that `keys` lead to, through objects. None removes it."""
    if not _plain(text).strip():
        text += "\n{}\n" if text.strip() else "{}\n"
    plain = _plain(text)
    unit = found[1] if (found := re.search(r'(?m)^([ \t]+)"', plain)) else "  "
    newline, opening = "\r\n" if "\r\n" in text else "\n", plain.index("{")
    for depth, key in enumerate(keys, 1):
        members = list(_members(plain, opening))
        member = next((each for each in members if each.key == key), None)
        if member is None or depth == len(keys):
            break
        opening = member.value_start
    if value is None:
        return _without(text, members, member) if member else text
    for inner in reversed(keys[depth:]):
        value = {inner: value}
    margin = newline + unit * depth
    written = json.dumps(value, indent=unit, ensure_ascii=False).replace("\n", margin)
    if member:
        return text[: member.value_start] + written + text[member.end :]
    # It goes first, where it needs no comma among the user's own lines.
    rest = text[opening + 1 :]
    ending = "," if members else margin.removesuffix(unit) * rest.startswith("}")
    return f"{text[: opening + 1]}{margin}{json.dumps(key)}: {written}{ending}{rest}"


def _members(plain: str, opening: int) -> Iterator[_Member]:
    def next_token(position: int) -> int:
        between = _BETWEEN.match(plain, position)
        assert between
        return between.end()

    end = opening + 1
    while plain[start := next_token(end)] != "}":
        key, end = _DECODER.raw_decode(plain, start)
        value_start = next_token(end)
        end = _DECODER.raw_decode(plain, value_start)[1]
        yield _Member(key, start, value_start, end)


def _without(text: str, members: list[_Member], member: _Member) -> str:
    """The comma after the member goes too, or else the one before it."""
    bare = _blanked(_COMMENT, text)
    before, after = text[: member.start], text[member.end :]
    if bare[member.end :].lstrip().startswith(","):
        comma = bare.index(",", member.end) - member.end
        after = after[:comma] + after[comma + 1 :]
    elif len(members) > 1:
        comma = bare.rindex(",", 0, member.start)
        before = before[:comma] + before[comma + 1 :]
    # Its line goes as well, unless what follows would then join a comment on the line before.
    if "//" not in before.rstrip().rpartition("\n")[2] or after.startswith(("\n", "\r")):
        before = before.rstrip()
    return before + after
