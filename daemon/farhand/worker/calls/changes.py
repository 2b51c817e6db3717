"""Changes to several paths, in the form that is both committed and shown as a diff."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Callable, NamedTuple, Union

from farhand.worker.system.primitives import File

if TYPE_CHECKING:
    from farhand.protocol.results import Kind

# A function is called whenever the content is needed, and a file that it returns is then closed.
# So thousands of contents need be neither in memory nor open.
Content = Union[bytes, File, Callable[[], Union[bytes, File]]]


class State:
    """What is at a path. `kind` is None for nothing, and a symlink's content is its target.

    A new state may leave `content` or `mode` as None, to keep that of the file which is there, or
    which is moved there. Something new then gets the mode that the umask gives.
    """

    def __init__(
        self,
        kind: Kind | None,
        content: Content | None = None,
        mode: int | None = None,
        owner: tuple[int, int] | None = None,
    ) -> None:
        self.kind = kind
        self.content = content
        self.mode = mode
        self.owner = owner  # the user and group for something that is made anew
        # Is called with a staged file or directory, once that has its owner and before its mode.
        self.give_attributes: Callable[[str], None] = lambda staged: None

    @contextmanager
    def opened(self) -> Iterator[bytes | File]:
        content = self.content() if callable(self.content) else self.content
        try:
            yield b"" if content is None else content
        finally:
            if callable(self.content) and isinstance(content, File):
                content.close()

    def read(self, limit: int) -> bytes | None:
        """The content, or None if it is over the limit."""
        with self.opened() as content:
            if isinstance(content, bytes):
                return content if len(content) <= limit else None
            size = content.opened.size
            return content.read(0, size) if size <= limit else None


NOTHING = State(None)


class Change(NamedTuple):
    """A list of these names each path once. They all happen together, so two files can swap."""

    path: str
    old: State
    new: State
    # The path whose old file or link this is. That needs a change too, if only to NOTHING.
    moved_from: str | None = None
