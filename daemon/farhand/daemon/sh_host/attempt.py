"""Carrying out a mutation without waiting for each answer.

Nearly every answer is known beforehand: the lock is free, the write succeeds, the file is as it
was. So the tool is given that answer at once, and the request is queued as a *step*, which fails on
the host unless the answer is the true one. The steps leave together when the tool needs an answer
that cannot be assumed, and the host stops at the first that fails. So it never runs a command that
it would not have run one round trip at a time.

When a step fails, the tool has been misled, and `Surprise` ends it. What follows depends on whether
a *final* change, one that cannot be taken back, had begun:

- Before that, steps have only made new files and taken locks. They are taken back last first, under
  those locks, so the host passes through the same states as on the way there, each of which
  recovery can judge. The tool then runs again, and waits for every answer.
- After that, nothing is assumed but that the intent log can be written and temporary files removed.
  A failure there is settled from the log, as if the link had been cut at that point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from farhand.worker.system.primitives import Surprise

from .channel import Channel, Request, chained
from .replies import Reply, error_from

_QUEUED_BYTES = 8 << 20


@dataclass
class Step:
    request: Request
    undo: Callable[[], Request | None] | None = None
    on_success: Callable[[Reply], None] | None = None
    final: bool = False
    # Its failure is no surprise, but an error that the tool expects from its next primitive.
    reported: bool = False


class Attempt:
    """One thread uses it, and must call `send` at the end."""

    def __init__(self, channel: Channel) -> None:
        self.assuming = True  # until a final change is asked for
        self.begun = False  # whether anything has been locked or made
        self.made: dict[str, bool] = {}  # the paths that it has created, and whether each remains
        self.next_number = count().__next__  # for the names of the shell's variables
        self._channel = channel
        self._queue: list[Step] = []
        self._queued_bytes = 0
        self._done: list[Step] | None = []  # None once they can no longer be taken back
        self._afterwards: list[Callable[[], None]] = []
        self._surprise: Surprise | None = None

    def add(self, step: Step) -> None:
        if self._surprise is not None:
            raise self._surprise
        self.begun = True
        self.assuming &= not step.final
        self._queue.append(step)
        self._queued_bytes += len(step.request.text)
        if self._queued_bytes > _QUEUED_BYTES:
            self.send()

    def afterwards(self, action: Callable[[], None], *, final: bool) -> None:
        """Run `action` once the steps so far have left, and none remains to be taken back."""

        def run() -> None:
            if final:
                self.assuming, self._done = False, None
            action()

        if self._queue:
            self._afterwards.append(run)
        else:
            run()

    def send(self, *requests: Request, final: bool = False, regardless: bool = False) -> None:
        """Send the steps and wait for them. `requests` follow if they succeed, or `regardless`."""
        if self._surprise is not None:
            raise self._surprise
        steps, self._queue, self._queued_bytes = self._queue, [], 0
        queued = [step.request for step in steps]
        try:
            if regardless:
                self._channel.send(*chained(queued), *requests)
            else:
                self._channel.send(*chained(queued, requests))
            if self._done is None:
                # A release that left after the last answer could be lost with nobody to notice.
                self._run_afterwards()
            for step in steps:
                self._confirm(step, last=step is steps[-1])
        finally:
            self._run_afterwards()
        if final:
            self.assuming, self._done = False, None

    def _run_afterwards(self) -> None:
        while self._afterwards:
            self._afterwards.pop(0)()

    def _confirm(self, step: Step, *, last: bool) -> None:
        reply = step.request.reply()
        if step.final:
            self._done = None
        if step.reported and last:
            step.request.output()
        error = error_from(reply.errors, None) if reply.status else None
        # A step that failed may have done part of its work, unless another file had the name.
        if self._done is not None and not isinstance(error, FileExistsError):
            self._done.append(step)
        if error is None and step.on_success is not None:
            try:
                step.on_success(reply)
            except OSError as malformed:
                error = malformed
        if error is not None:
            self._surprise = Surprise(str(error.strerror), undone=self._take_back())
            raise self._surprise

    def _take_back(self) -> bool:
        if self._done is None:
            return False
        undoing = [undo for step in self._done[::-1] if step.undo and (undo := step.undo())]
        self._channel.send(*chained(undoing))
        statuses = [undo.reply().status for undo in undoing]  # all, before any lock is released
        return not any(statuses)
