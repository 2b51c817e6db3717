"""The record of mutations, commands and refusals."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress

import msgspec
import structlog

from farhand.daemon import locations
from farhand.daemon.policy.masking import command_summary
from farhand.daemon.rotating import RotatingFile
from farhand.protocol.requests import Request
from farhand.protocol.results import Report

_log = structlog.get_logger()
MAX_UNREAD = 100_000  # entries that are kept for one follower


def target_of(request: Request) -> str | None:
    """What a request is about, with no content in it."""
    if command := getattr(request, "command", None):
        return command_summary(command)
    if getattr(request, "share", False):
        return "--share"
    names = [getattr(request, field, None) for field in ("path", "to", "job", "fence")]
    return " -> ".join(name for name in names if name) or None


class Record:
    def __init__(self) -> None:
        self.followers: list[list[Report]] = []  # each gets every new entry
        self._file = RotatingFile(f"{locations.record_directory()}/record.jsonl")

    def add(self, **fields: object) -> None:
        entry = {"time": round(time.time(), 3)} | {k: v for k, v in fields.items() if v is not None}
        try:
            # A line that was cut short must not take the next one with it.
            start = b"\n" if self._is_torn() else b""
            self._file.append(start + json.dumps(entry).encode() + b"\n")
        except OSError as error:
            _log.error("record_failed", path=self._file.path, reason=error.strerror)
        for follower in self.followers:
            if len(follower) < MAX_UNREAD:
                follower.append(entry)

    def _is_torn(self) -> bool:
        with suppress(OSError), open(self._file.path, "rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read() != b"\n"
        return False

    def snapshot(self) -> Iterator[Report]:
        """The entries as they are when the first is asked for, oldest first."""
        with ExitStack() as stack:
            files = []
            for path in self._file.parts():  # all are opened now, as a rotation would rename them
                with suppress(FileNotFoundError):
                    file = stack.enter_context(open(path, "rb"))
                    files.append((file, os.fstat(file.fileno()).st_size))
            for file, size in files:
                while line := file.readline(size - file.tell()):
                    if entry := _parsed(line):
                        yield entry


class _Essentials(msgspec.Struct):
    time: float
    client: str
    method: str
    outcome: str


def _parsed(line: bytes) -> Report | None:
    """None for what is no entry, such as a line that a full disk cut short."""
    try:
        entry: Report = json.loads(line)
        msgspec.convert(entry, _Essentials)
    except (ValueError, msgspec.ValidationError):
        return None
    return entry
