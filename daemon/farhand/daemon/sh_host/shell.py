"""The resident shell as one thread's call uses it: with looks made ahead, and steps queued."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .attempt import Attempt, Step
from .channel import Channel, Request
from .looks import Looks
from .quoting import Word


class Shell(threading.local):
    """All but `channel` is the current thread's own. Outside a hurried call, nothing is kept."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.looks: Looks | None = None
        self.attempt: Attempt | None = None
        self._harmless = False

    @property
    def assuming(self) -> Attempt | None:
        """The attempt, as long as it can be taken back."""
        return self.attempt if self.attempt is not None and self.attempt.assuming else None

    @property
    def unconfirmed_looks(self) -> Looks | None:
        """The looks, as long as they may be used without the host's confirming them."""
        return None if self.attempt is not None and self.attempt.begun else self.looks

    @contextmanager
    def harmless(self) -> Iterator[None]:
        """For requests that change nothing, or nothing that would matter to a second attempt."""
        before, self._harmless = self._harmless, True
        try:
            yield
        finally:
            self._harmless = before

    def send(self, *requests: Request, regardless: bool = False) -> None:
        """Unless they are `harmless`, they outdate every look and cannot be taken back."""
        if not self._harmless:
            self.looks = None
        if self.attempt is None:
            self.channel.send(*requests)
        else:
            self.attempt.send(*requests, final=not self._harmless, regardless=regardless)

    def ask(self, *words: Word, path: str | None = None, limit: int = 1 << 16) -> bytes:
        request = Request(*words, path=path, limit=limit)
        self.send(request)
        return request.output()

    def look(self, request: Request) -> bytes:
        with self.harmless():
            self.send(request)
        return request.output()

    def look_expecting(self, usual: bytes, *words: Word, limit: int = 1 << 16) -> bytes:
        """The output of a command that changes nothing, and whose `usual` output may be assumed."""
        if self.assuming is None:
            return self.look(Request(*words, limit=limit))
        self.assuming.add(Step(expecting(usual, *words)))
        return usual

    def defer(self, step: Step) -> None:
        assert self.attempt is not None
        if step.final:
            self.looks = None
        self.attempt.add(step)

    def afterwards(self, action: Callable[[], None], *, final: bool) -> None:
        if self.attempt is None:
            action()
        else:
            self.attempt.afterwards(action, final=final)


def expecting(text: bytes, *words: Word, status: int = 0) -> Request:
    """A request that fails unless the command has this status, and prints this on either stream."""
    return Request("fh_expect", b"%d %s" % (status, text.rstrip(b"\n")), *words)
