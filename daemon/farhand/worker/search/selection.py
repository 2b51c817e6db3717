"""What a search wants of a tree, as its glob says."""

from __future__ import annotations

from abc import ABC, abstractmethod

from .globs import Glob, is_literal


class Selection(ABC):
    """`prefix` is the relative path of the directory that holds the names."""

    only_regular_files: bool

    def __init__(self, glob: Glob | None, *, obeys_ignore_files: bool) -> None:
        """`glob` is the one that paths must match, if there is one."""
        self.obeys_ignore_files = obeys_ignore_files
        alternatives = glob.alternatives if glob else []
        self.names_a_file = any(is_literal(segments[-1]) for segments in alternatives)
        self.names_git = any(list(".git") in segments for segments in alternatives)

    @abstractmethod
    def pick(self, prefix: str, names: list[str]) -> list[str]:
        """Those wanted among names that are not directories."""

    @abstractmethod
    def enters(self, directory: str) -> bool: ...

    def lists(self, directory: str) -> bool:
        return False
