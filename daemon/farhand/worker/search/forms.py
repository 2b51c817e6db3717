"""A parsed pattern, written out for each engine so that all match the same lines.

A line keeps the CR of a CRLF while it is matched. So that it counts for nothing, `$` allows one,
and only a CR that the pattern spells out matches it.
"""

from __future__ import annotations

from itertools import groupby

from .characters import word_ranges
from .dialect import Anchor, Chars, Choice, Repeat
from .ranges import class_body, complement, spelled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .dialect import Node

_REPLACEMENT = 0xFFFD
_MAX_NEEDLES = 16


class _Syntax:
    """Python's, which `_Rust` and `_ExactWords` vary."""

    def write(self, node: Node) -> str:
        if isinstance(node, Chars):
            return self._chars(node)
        if isinstance(node, Anchor):
            return {"^": "^", "$": r"\r?$"}.get(node.kind) or self._boundary(node.kind == "b")
        if isinstance(node, Choice):
            return f"(?:{self.branches(node)})"
        most = "" if node.most is None else node.most
        return f"(?:{self.write(node.node)}){{{node.least},{most}}}"

    def branches(self, choice: Choice) -> str:
        return "|".join("".join(map(self.write, branch)) for branch in choice.branches)

    def _chars(self, node: Chars) -> str:
        if not node.negated and node.named in ("D", "W") and not node.ranges:
            node = Chars([], node.named.lower(), negated=True)
        body = class_body(node.ranges) + "".join(map(self._named, node.named))
        if node.negated:
            return rf"[^{body}\r\n]"
        if node.named.lower() != node.named:
            return self._within_line(body)
        return spelled(node.ranges[0][0]) if len(_members(node)) == 1 else f"[{body}]"

    def _named(self, letter: str) -> str:
        return "\\" + letter

    def _within_line(self, body: str) -> str:
        return rf"(?![\r\n])[{body}]"

    def _boundary(self, wanted: bool) -> str:
        return r"\b" if wanted else r"(?!\b)"  # Python's \B never matches an empty line


class _Rust(_Syntax):
    def _within_line(self, body: str) -> str:
        return rf"[{body}&&[^\r\n]]"

    def _boundary(self, wanted: bool) -> str:
        return r"\b" if wanted else r"\B"


class _ExactWords(_Syntax):
    def _named(self, letter: str) -> str:
        if letter in "dD":
            return super()._named(letter)
        return class_body(word_ranges() if letter == "w" else complement(word_ranges()))

    def _boundary(self, wanted: bool) -> str:
        word = f"[{self._named('w')}]"
        return f"(?{'=' if wanted else '!'}(?<={word})(?!{word})|(?<!{word})(?={word}))"


def for_rust(tree: Choice) -> str:
    return _Rust().branches(_trimmed(tree))


def for_python(tree: Choice, *, exact_words: bool = False) -> str:
    """For MULTILINE. `exact_words` is slow to compile, and needed only for `is_disputed` text."""
    return (_ExactWords() if exact_words else _Syntax()).branches(_trimmed(tree))


def _trimmed(tree: Choice) -> Choice:
    """Without optional repeats at the start, such as `.*`, which only cost a backtracker time."""
    branches = []
    for branch in tree.branches:
        for index, node in enumerate(branch):
            if not isinstance(node, Repeat):
                branches.append(branch[index:])
                break
            if node.least:
                branches.append([Repeat(node.node, node.least, node.least), *branch[index + 1 :]])
                break
        else:
            branches.append([])
    return Choice(branches)


def _leaves(node: Node) -> Iterator[Chars | Anchor]:
    if isinstance(node, Repeat):
        yield from _leaves(node.node)
    elif isinstance(node, Choice):
        for branch in node.branches:
            for child in branch:
                yield from _leaves(child)
    else:
        yield node


def concerns_words(tree: Choice) -> bool:
    return any(
        leaf.kind in "bB" if isinstance(leaf, Anchor) else "w" in leaf.named.lower()
        for leaf in _leaves(tree)
    )


def concerns_bad_bytes(tree: Choice) -> bool:
    """Whether it matters that bytes which are not UTF-8 are first turned into U+FFFD."""
    return any(
        leaf.kind in "bB"
        if isinstance(leaf, Anchor)
        else leaf.negated
        or leaf.named.lower() != leaf.named
        or any(low <= _REPLACEMENT <= high for low, high in leaf.ranges)
        for leaf in _leaves(_trimmed(tree))
    )


def trips_old_ripgrep(tree: Choice) -> bool:
    """Before version 14 it misses a `^` that comes after another anchor, as in `\\b^`."""
    return _anchors_in_order(tree, False)[1]


def _anchors_in_order(node: Node, after_anchor: bool) -> tuple[bool, bool]:
    """Whether an anchor other than `^` has been passed by the node's end, and if a `^` followed."""
    if isinstance(node, Anchor):
        return (after_anchor, after_anchor) if node.kind == "^" else (True, False)
    if isinstance(node, Repeat):
        return _anchors_in_order(node.node, after_anchor)
    passed, tripped = after_anchor, False
    for branch in node.branches if isinstance(node, Choice) else ():
        state = after_anchor
        for child in branch:
            state, trips = _anchors_in_order(child, state)
            passed, tripped = passed or state, tripped or trips
    return passed, tripped


def _members(node: Node) -> str:
    """The characters of a set of one or two; else nothing."""
    if not isinstance(node, Chars) or node.negated or node.named:
        return ""
    if sum(high - low + 1 for low, high in node.ranges) > 2:
        return ""
    return "".join(chr(code) for low, high in node.ranges for code in range(low, high + 1))


def needles(tree: Choice) -> tuple[list[bytes], bool]:
    """Texts of which every matching line holds one, and whether after lowering its ASCII letters.

    There are none if nothing is certain.
    """
    exact, lowered = _required(tree, False), _required(tree, True)
    lower = _worth(lowered) > _worth(exact)
    return [text.encode() for text in (lowered if lower else exact)], lower


def _worth(texts: list[str]) -> int:
    return min((len(text.encode()) for text in texts), default=0)


def _required(node: Node, lower: bool) -> list[str]:
    if isinstance(node, Repeat):
        return _required(node.node, lower) if node.least else []
    if not isinstance(node, Choice):
        return []
    texts: list[str] = []
    for branch in node.branches:
        letters = groupby((_letter(child, lower) for child in branch), bool)
        options = [["".join(run)] for certain, run in letters if certain]
        options += [_required(child, lower) for child in branch]
        best = max(options, key=_worth, default=[])
        if not best:
            return []
        texts += best
    return texts if len(texts) <= _MAX_NEEDLES else []


def _letter(node: Node, lower: bool) -> str:
    members = _members(node)
    if lower and members.isascii():
        members = "".join(set(members.lower()))
    return members if len(members) == 1 and ord(members) != _REPLACEMENT else ""
