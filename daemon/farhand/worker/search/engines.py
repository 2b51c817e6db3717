"""From files to their matching lines, by the fastest engine that works."""

from __future__ import annotations

import os
import re
from contextlib import ExitStack, suppress
from itertools import dropwhile, groupby

from . import forms, ripgrep
from .ignore import UTF16_MARKS
from .programs import Run, Unusable, batches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from farhand.worker.calls.call import Call

    from .child import Child
    from .scan import Line, Query
    from .screen import Screen
    from .tree import Skipped

_LIST_BYTES = 1 << 20
_NEEDLE_BYTES = 200
_FEW_FILES = 3  # cheaper to fetch than to ask about


class Engines(ExitStack):
    """Leaving the `with` block kills whatever still runs."""

    def __init__(self, call: Call, query: Query, screen: Screen, skipped: Skipped) -> None:
        super().__init__()
        self._call = call
        self._query = query
        self._screen = screen
        self._skipped = skipped
        self._child: Child | None = None
        program = None if forms.trips_old_ripgrep(query.tree) else ripgrep.locate(call)
        self.rg = ripgrep.Ripgrep(call, program, query, screen.root) if program else None
        if self.rg:
            self.callback(self.rg.close)

    def lines(self, paths: Iterable[str]) -> Iterator[Line]:
        running: Iterator[Line] = iter(())
        # Each batch is gathered while the engine works on the one before.
        for sealed, batch in self._batches(paths):
            yield from running
            running = self._start(batch, sealed)
        yield from running

    def _batches(self, paths: Iterable[str]) -> Iterator[tuple[bool, list[str]]]:
        screen = self._screen
        if not screen.seals_exist:
            return ((False, batch) for batch in batches(paths))
        runs = groupby(paths, screen.is_sealed)
        return ((sealed, batch) for sealed, run in runs for batch in batches(run))

    def _start(self, paths: list[str], sealed: bool) -> Iterator[Line]:
        if not (self.rg or sealed or self._call.system.native):
            paths = self._narrowed(paths)
        if self._screen.active:
            paths = list(filter(self._screen.allows, paths))
        if not paths:
            return iter(())
        if self.rg and not sealed:
            try:
                return self._completed(self.rg.start(paths, self._skipped), paths)
            except Unusable:
                self.rg = None
        return self._in_python(paths, sealed)

    def _completed(self, lines: Iterator[Line], paths: list[str]) -> Iterator[Line]:
        """rg's lines; and if it fails, Python's from where it left off."""
        line = (paths[0], 0, False, "")
        try:
            for line in lines:
                yield line
        except Unusable:
            assert self.rg is not None
            self.rg.close()
            self.rg = None
            path, number = line[:2]
            rest = self._in_python(paths[paths.index(path) :], False)
            yield from dropwhile(lambda again: again[0] == path and again[1] <= number, rest)

    def _in_python(self, paths: list[str], sealed: bool) -> Iterator[Line]:
        if self._child is None:
            from .child import Child

            self._child = Child(self._call, self._query, self._screen, self._skipped)
            self.callback(self._child.close)
        return self._child.start(paths, sealed=sealed)

    def _narrowed(self, paths: list[str]) -> list[str]:
        """Spare a distant host from sending the files in which its own grep finds no needle."""
        needles, lower = forms.needles(self._query.tree)
        if not needles or any(0 in needle for needle in needles):
            return paths
        needles = [needle[:_NEEDLE_BYTES] for needle in needles]
        options = "-aLi" if lower else "-aL"
        # In UTF-16 a needle looks different, so its marks count too. Most binary files hold those
        # somewhere, and only a regex, which BusyBox is slow at, can ask where.
        paths = self._holding(paths, options + "F", [*needles, *UTF16_MARKS])
        if len(paths) <= _FEW_FILES:
            return paths
        escaped = [re.sub(rb"[.*^$[\\]", rb"\\\g<0>", needle) for needle in needles]
        return self._holding(paths, options, escaped + [b"^" + mark for mark in UTF16_MARKS])

    def _holding(self, paths: list[str], options: str, patterns: list[bytes]) -> list[str]:
        """grep lists the files that lack the patterns, so any failure only keeps more."""
        program = self._call.machine.program("grep")
        asked = [f"./{path}" for path in paths if "\n" not in path]
        if program and asked:
            argv = [
                program,
                options,
                *(w for p in patterns for w in ("-e", os.fsdecode(p))),
                *asked,
            ]
            with suppress(Unusable), Run(self._call, argv, self._screen.root) as run:
                lacking = set(os.fsdecode(run.output(_LIST_BYTES)).split("\n")[:-1])
                return [path for path in paths if f"./{path}" not in lacking]
        return paths
