"""What a job prints while a call waits for it, and deciding when that wait is over."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Callable, Literal, NamedTuple, cast

from farhand.worker.calls.call import Call
from farhand.worker.contract.limits import ANSWER_SECONDS, MAX_BYTES, MAX_LINES

from .output import Tail
from .plain_text import plain_text

if TYPE_CHECKING:
    from farhand.protocol import results

Ending = Literal["exit", "pattern", "quiet", "deadline"]
FirstMatch = Callable[[str], "str | None"]
_KEPT_BYTES = 8 * MAX_BYTES  # since escape sequences can take up most of it
_MAX_LINE_BYTES = 1 << 16
# From 3.13 on, Python's REPL echoes a long line as rows that end in a backslash. It starts the next
# row before it adds that.
_ROW_BREAK = re.compile(r"\\?\n")


def without_output(state: results.JobResult) -> results.JobOutputResult:
    return cast("results.JobOutputResult", state)


class Transcript:
    def __init__(self, first_match: FirstMatch | None, columns: int | None) -> None:
        self.matched: str | None = None
        self.next_offset = 0
        self.printed = False
        self._first_match = first_match
        self._columns = columns
        self._kept = self._last_line = b""
        self.cut = False
        self._prompt = ""
        self._unechoed: list[str] = []
        self._echo_follows_prompt = False  # whether the next one can follow a prompt of its own

    def follow(self, prompt: bytes, typed: Sequence[str]) -> None:
        """The output goes on from `prompt`. Neither that nor the echo of `typed` can match."""
        self._kept = self._last_line = prompt
        self._prompt = plain_text(prompt, self._columns)
        self._unechoed = [line.strip() for line in typed if line.strip()]

    def add(self, data: bytes, next_offset: int) -> None:
        self.next_offset = next_offset
        if not data:
            return
        self.printed = True
        self.cut |= len(self._kept) + len(data) > _KEPT_BYTES
        self._kept = (self._kept + data)[-_KEPT_BYTES:]
        if self._first_match is not None and self.matched is None:
            data = self._last_line + data
            text = plain_text(data, self._columns)
            if self._unechoed:
                so_far = _ROW_BREAK.sub("", text)
                wraps = so_far != text and len(so_far) >= (self._columns or 0) - 1
                if wraps and (self._prompt + self._unechoed[0]).startswith(so_far):
                    self._last_line = data[-_MAX_LINE_BYTES:]
                    return
                if self._unechoed[0] in (joined := text.replace("\\\n", "")):
                    text = joined
            self._last_line = data[data.rfind(b"\n") + 1 :][-_MAX_LINE_BYTES:]
            self.matched = self._first_match(self._without_echo(text))

    def _without_echo(self, text: str) -> str:
        if text.startswith(self._prompt):
            text = text[len(self._prompt) :]
        else:
            self._echo_follows_prompt = True
        if "\n" in text:
            self._prompt = ""
        if not self._unechoed:
            return text
        *lines, last = text.split("\n")
        own = [line for line in lines if not self._takes_as_echo(line)]
        # The rest of an echo may be still to come.
        echoing = self._unechoed and self._unechoed[0].startswith(last.strip())
        return "\n".join([*own, "" if echoing else last])

    def _takes_as_echo(self, line: str) -> bool:
        if not self._unechoed:
            return False
        # A shell may put a second prompt at the right margin.
        typed = re.escape(self._unechoed[0]) + r"(?:\s*$|  )"
        if not re.search((r"(?:^|\s)" if self._echo_follows_prompt else r"^\s*") + typed, line):
            return False
        del self._unechoed[0]
        self._echo_follows_prompt = True
        return True

    def result(
        self,
        state: results.JobResult,
        ended_by: Ending,
        max_bytes: int = MAX_BYTES,
        max_lines: int = MAX_LINES,
    ) -> results.JobOutputResult:
        tail = Tail(redraws=True)
        tail.add(plain_text(self._kept, self._columns).encode() if self.printed else b"")
        text, cut = tail.text(max_bytes, max_lines)
        result: results.JobOutputResult = {
            **without_output(state),
            "ended_by": ended_by,
            "text": text,
            "truncated": cut or self.cut,
            "next_offset": self.next_offset,
        }
        if self.matched is not None:
            result["matched"] = self.matched
        return result


class Wait(NamedTuple):
    seconds: float = math.inf
    quiet: float | None = None  # how long a silence ends it
    needs_output: bool = False  # whether silence counts only once something has been printed


def watch(call: Call, transcript: Transcript, read: Callable[[float], bool], wait: Wait) -> Ending:
    """Wait for the job's exit, the pattern, a silence, or the deadline.

    `read` adds to the transcript, waits for at most the seconds that it is given, and returns
    whether more can come.
    """
    seconds, quiet, needs_output = wait
    heard = time.monotonic()
    deadline = heard + min(seconds, call.remaining(math.inf) - ANSWER_SECONDS)
    pause = 0.0
    while True:
        call.check()
        offset, more = transcript.next_offset, read(pause)
        now = time.monotonic()
        if transcript.next_offset != offset:
            heard = now
        counts = transcript.printed or not needs_output
        falls_quiet = heard + quiet if quiet is not None and counts else math.inf
        if transcript.matched is not None:
            return "pattern"
        if not more:
            return "exit"
        if now >= min(falls_quiet, deadline):
            return "quiet" if now >= falls_quiet else "deadline"
        pause = min(falls_quiet, deadline, now + 60) - now
