"""The fixed text in a pattern, by which most files and lines are ruled out without the regex."""

from __future__ import annotations

from itertools import groupby

from .regex_parser import Chars, Choice, Node, Repeat, parse

_MAX_TEXTS = 16


class FixedText:
    """Every matching line holds one of `texts`, once its ASCII letters are lowered if `lowered`.

    There are no texts if the pattern requires none.
    """

    def __init__(self, pattern: Choice) -> None:
        exact, lowered = _required(pattern, False), _required(pattern, True)
        self.lowered = _shortest(lowered) > _shortest(exact)
        self.texts = [text.encode() for text in (lowered if self.lowered else exact)]

    def as_pattern(self) -> Choice:
        """One that matches each line with one of the texts."""
        trees = (parse(t.decode(), literal=True, ignore_case=self.lowered) for t in self.texts)
        return Choice([tree.branches[0] for tree in trees])

    def lines_that_may_match(self, block: bytes) -> list[bytes]:
        """In no particular order."""
        if not self.texts:
            return block.split(b"\n")
        data = (block.lower() if self.lowered else block) + b"\n"
        lines = []
        for text in self.texts:
            end = 0
            while (found := data.find(text, end)) >= 0:
                end = data.find(b"\n", found)
                lines.append(block[data.rfind(b"\n", 0, found) + 1 : end])
        return lines


def _shortest(texts: list[str]) -> int:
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
        best = max(options, key=_shortest, default=[])
        if not best:
            return []
        texts += best
    return texts if len(texts) <= _MAX_TEXTS else []


def _letter(node: Node, lower: bool) -> str:
    """The only character that the node matches, if any. U+FFFD also stands for other bytes."""
    members = node.few_members() if isinstance(node, Chars) else ""
    if lower and members.isascii():
        members = "".join(set(members.lower()))
    return members if len(members) == 1 and members not in "\ufffd\n" else ""
