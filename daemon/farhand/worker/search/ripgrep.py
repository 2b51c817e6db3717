"""grep with rg: one parallel pass for the files that match, then their lines, in order."""

from __future__ import annotations

import os
import re

from . import forms
from .globs import GLOBSTAR, STAR
from .programs import Run, Unusable, usable
from .scan import MAX_LINE_BYTES, is_binary, line_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from farhand.worker.calls.call import Call

    from .globs import Glob, Segment
    from .scan import Line, Query
    from .tree import Skipped

_OLDEST = (13, 0)  # that is tested
_ROW = re.compile(rb"\./([^\0]+)\0([0-9]{1,18})(?:(:)|-)(.*)\n")
_PLAIN = re.compile(r"[A-Za-z0-9_.-]")
_LIST_BYTES = 1 << 20
_READ_BYTES = 1 << 16


def locate(call: Call) -> str | None:
    return usable(call, ("rg",), "ripgrep", _OLDEST)


def glob_options(glob: Glob, negated: bool) -> list[str]:
    """Options under which every version of rg searches at least the files that `glob` wants."""
    options = []
    for segments in glob.alternatives:
        exact = all(t == STAR or _PLAIN.fullmatch(t) for segment in segments for t in segment)
        if (exact and all(segments)) or not negated:
            path = "/" * glob.anchored + "/".join(map(_loose_segment, segments))
            options.append(f"--glob={'!' * negated}{path}{'/' * glob.directories_only}")
    return options


def _loose_segment(segment: Segment) -> str:
    if segment == GLOBSTAR:
        return "**"
    loose = "".join(token if _PLAIN.fullmatch(token) else "*" for token in segment)
    return re.sub(r"\*+", "*", loose) or "*"


class Ripgrep:
    """Every method may raise `Unusable`."""

    def __init__(self, call: Call, program: str, query: Query, root: str) -> None:
        self._call = call
        self._query = query
        self._root = root
        # A mapped file counts as memory, and kills rg if it shrinks meanwhile.
        self._command = [program, "--no-config", "--color=never", "--null", "--no-mmap"]
        self._pattern = ["--regexp", forms.for_rust(query.tree)]
        if forms.concerns_bad_bytes(query.tree):
            self._pattern.append("--encoding=utf-8")
        self._run: Run | None = None

    def propose(self, options: list[str], most_bytes: int) -> tuple[list[bytes], dict[str, str]]:
        """The files that match, and the paths that could not be read."""
        argv = [*self._command, *self._pattern, "--hidden", "--files-with-matches", *options, "./"]
        with Run(self._call, argv, self._root) as run:
            return run.paths(most_bytes), run.complaints(fine=(0, 1))

    def start(self, paths: list[str], skipped: Skipped) -> Iterator[Line]:
        """Begin at once. The lines must be read to their end before the next `start`."""
        self.close()
        query = self._query
        if query.skip_binary and not self._call.system.native:
            paths = self._without_binaries(paths)
        if not paths:
            return iter(())
        argv = [*self._command, *self._pattern, "--text", "--threads=1", "--line-number"]
        argv += ["--with-filename", "--no-heading", "--no-context-separator"]
        argv.append(f"--context={query.context}")
        if query.width:
            argv += [f"--max-columns={query.width}", "--max-columns-preview"]
        self._run = Run(self._call, argv + [f"./{path}" for path in paths], self._root)
        return self._lines(self._run, set(paths), skipped)

    def _without_binaries(self, paths: list[str]) -> list[str]:
        argv = [*self._command, "--text", "--files-with-matches", "--regexp", r"\x00"]
        with Run(self._call, argv + [f"./{path}" for path in paths], self._root) as run:
            binaries = set(map(os.fsdecode, run.paths(_LIST_BYTES)))
            run.complaints(fine=(0, 1))
        return [path for path in paths if path not in binaries]

    def _lines(self, run: Run, paths: set[str], skipped: Skipped) -> Iterator[Line]:
        current, path, wanted = b"", "", False
        for rows in _rows(run.chunks()):
            for name, number, colon, raw in rows:
                if name != current:
                    current, path = name, os.fsdecode(name)
                    if path not in paths:
                        raise Unusable
                    wanted = self._is_text(path)
                if wanted:
                    yield path, int(number), bool(colon), line_text(raw)
        for path, reason in run.complaints(fine=(0, 1)).items():
            skipped.add(path, reason)

    def _is_text(self, path: str) -> bool:
        """rg's own test depends on where its buffers end, so it is not used."""
        if not (self._query.skip_binary and self._call.system.native):
            return True
        try:
            with self._call.system.open(self._root + path) as file:
                return not is_binary(self._checked(file.chunks(size=_READ_BYTES)))
        except OSError as error:
            raise Unusable from error

    def _checked(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._call.check()
            yield chunk

    def close(self) -> None:
        if self._run is not None:
            run, self._run = self._run, None
            run.close()


def _rows(chunks: Iterable[bytes]) -> Iterator[list[tuple[bytes, ...]]]:
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        if len(pending) > MAX_LINE_BYTES + _LIST_BYTES:
            raise Unusable
        if b"\n" in chunk:
            data, rows, at = bytes(pending), [], 0
            while row := _ROW.match(data, at):
                rows.append(row.groups())
                at = row.end()
            del pending[:at]
            yield rows
    if pending:
        raise Unusable
