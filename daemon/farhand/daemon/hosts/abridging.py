"""Cutting from a module's source what only readers and type checkers need.

The text is cut rather than written anew from its tree, which a newer Python would write in a syntax
that a host's may not know.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

_STRING = (
    r'"""(?:[^"\\]|\\.|"(?!""))*"""'
    r"|'''(?:[^'\\]|\\.|'(?!''))*'''"
    r'|"(?:[^"\\\n]|\\.)*"'
    r"|'(?:[^'\\\n]|\\.)*'"
)
_LAYOUT = re.compile(
    rf"(?P<string>{_STRING})"
    r"|(?:[ ]*(?:\#[^\n]*)?\n)+(?P<indent>[ ]*)"
    r"|[ ]*(?P<sign>[-+*/%=<>|&,:]|!=)[ ]*",
    re.DOTALL,
)
_INDENT = 4
_Cut = tuple[int, int, bytes]  # from where to where, and what takes its place


@dataclass
class Abridged:
    text: str = ""
    # Names that may be modules: those imported along with this one, and those in its functions.
    imports: list[str] = field(default_factory=list)
    lazy_imports: list[str] = field(default_factory=list)


def abridge(name: str, source: str) -> Abridged:
    data = source.encode()
    cutter = _Cutter(name, data)
    kept, position = [], 0
    for start, end, replacement in sorted(cutter.cuts(ast.parse(source), lazy=False)):
        kept += [data[position:start], replacement]
        position = end
    cutter.module.text = _LAYOUT.sub(_tightened, b"".join([*kept, data[position:]]).decode())
    return cutter.module


def _tightened(match: re.Match[str]) -> str:
    return match["string"] or match["sign"] or "\n" + " " * (len(match["indent"]) // _INDENT)


class _Cutter:
    def __init__(self, name: str, data: bytes) -> None:
        self.module = Abridged()
        self._name = name
        self._data = data
        self._line_starts = [0, 0, *accumulate(map(len, data.splitlines(keepends=True)))]

    def _start(self, node: ast.stmt | ast.expr | ast.arg) -> int:
        return self._line_starts[node.lineno] + node.col_offset

    def _end(self, node: ast.stmt | ast.expr | ast.arg) -> int:
        return self._line_starts[node.end_lineno or 0] + (node.end_col_offset or 0)

    def cuts(self, parent: ast.AST, *, lazy: bool) -> Iterator[_Cut]:
        for part in ("body", "orelse", "handlers", "finalbody"):
            block = getattr(parent, part, [])
            for node in block:
                if _does_nothing(node):
                    needed = node is block[0] and all(map(_does_nothing, block))
                    yield self._start(node), self._end(node), b"0" if needed else b""
                elif isinstance(node, ast.FunctionDef):
                    yield from self._annotations(node)
                    yield from self.cuts(node, lazy=True)
                elif isinstance(node, (ast.Import, ast.ImportFrom)):
                    names = self.module.lazy_imports if lazy else self.module.imports
                    names += self._imported(node)
                elif isinstance(node, ast.AnnAssign):
                    yield from self._variable(node, in_class=isinstance(parent, ast.ClassDef))
                else:
                    yield from self.cuts(node, lazy=lazy)

    def _annotations(self, function: ast.FunctionDef) -> Iterator[_Cut]:
        given = function.args
        for each in (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg):
            if each is not None:
                yield self._start(each), self._end(each), each.arg.encode()
        if (returns := function.returns) is not None:
            arrow = self._data.rindex(b"->", 0, self._start(returns))
            yield arrow, self._data.index(b":", self._end(returns)), b""

    def _variable(self, node: ast.AnnAssign, *, in_class: bool) -> Iterator[_Cut]:
        """In a class, an annotation may be what makes a field."""
        if node.value is not None and not in_class:
            yield self._end(node.target), self._data.index(b"=", self._end(node.annotation)), b""

    def _imported(self, node: ast.Import | ast.ImportFrom) -> list[str]:
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        package = self._name.split(".")[: -node.level] if node.level else []
        base = ".".join([*package, *filter(None, [node.module])])
        return [base, *(f"{base}.{alias.name}" for alias in node.names)]


def _does_nothing(node: ast.AST) -> bool:
    """A docstring, or a block for type checkers."""
    if isinstance(node, ast.If):
        return getattr(node.test, "id", "") == "TYPE_CHECKING" and not node.orelse
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
