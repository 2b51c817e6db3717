"""Reading one run of a job's log while it grows."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call

from .jobs import Job

if TYPE_CHECKING:
    from farhand.protocol import results

POLL_SECONDS = 0.1
_LINGER_SECONDS = 0.5  # for the last output, where a background child keeps the log open
_PIECE_BYTES = 1 << 18


def await_last_output(call: Call, job: Job, state: results.JobResult) -> None:
    deadline = time.monotonic() + _LINGER_SECONDS
    while state["state"] == "exited" and time.monotonic() < deadline:
        if call.system.stat_or_none(f"{job.directory}/closed") or not job.is_supervised():
            return
        call.pause(0.01)


def keep_to_run(call: Call, job: Job, run: str | None) -> str:
    """The run to watch. The daemon is told which, so that it can ask for it after a lost link."""
    if run is None:
        run = job.run()
        call.emit({"run": run})
    return run


def require_run(job: Job, run: str) -> None:
    """Call this after looking at the job, to be sure that what was seen belongs to `run`."""
    if job.run() != run:
        raise FarhandError(
            "not_found",
            f"the job {job.name} has ended, and was removed or started again before "
            "its status could be read",
        )


class LogReader:
    """A negative `offset` counts from the end."""

    state: results.JobResult  # as it was before the latest pieces were read

    def __init__(self, call: Call, job: Job, run: str, offset: int) -> None:
        self._call, self._job, self._run = call, job, run
        self.offset = max(0, job.log_size() + offset) if offset < 0 else offset
        self.dropped = 0

    def pieces(self) -> Iterator[bytes]:
        """What the log holds now from `offset` on, which moves past each piece as it is given."""
        job = self._job
        self.state = job.describe()
        await_last_output(self._call, job, self.state)
        end = job.log_size()
        require_run(job, self._run)
        while self.offset < end:
            start, data = job.read_log(self.offset, _PIECE_BYTES)
            require_run(job, self._run)
            self.dropped += start - self.offset
            self.offset = start + len(data)
            yield data
