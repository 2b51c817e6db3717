"""The daemon's own log: one line per event, with no content and no secrets."""

import os
import re
import sys
import time
import traceback
from contextlib import suppress
from functools import partial
from typing import NoReturn

import structlog
from structlog.typing import EventDict

from farhand.daemon.rotating import RotatingFile

_JOURNAL_PRIORITIES = {"error": 3, "warning": 4, "info": 6}
_MAX_VALUE_CHARACTERS = 1000  # the journal would split a line of over 48 KiB into two entries
_is_plain = re.compile(r"[!#-&(-<>-~]+").fullmatch  # printable ASCII but space, quotes and =


def _line(event: EventDict) -> str:
    """Text from users and hosts is quoted and escaped, so it cannot forge a line."""
    words = [event.pop("event")]
    for key, value in event.items():
        if value is not None:
            text = str(value)[:_MAX_VALUE_CHARACTERS]
            words.append(f"{key}={text if _is_plain(text) else ascii(text)}")
    return " ".join(words) + "\n"


def configure(path: str | None) -> None:
    """Log to the file, or else to stderr, in the journal's manner if that is where it leads."""
    stderr = os.fstat(sys.stderr.fileno())
    journal = not path and os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    write = RotatingFile(path).append if path else partial(os.write, 2)

    def emit(_: object, level: str, event: EventDict) -> NoReturn:
        now = time.strftime("%Y-%m-%dT%H:%M:%S%z")
        prefix = f"<{_JOURNAL_PRIORITIES[level]}>" if journal else f"{now} {level} "
        with suppress(OSError):  # a full disk must not stop the work
            write(f"{prefix}{_line(event)}".encode())
        raise structlog.DropEvent

    structlog.configure(processors=[emit], cache_logger_on_first_use=True)


def where(error: BaseException) -> str:
    """An unexpected exception without its message, which could quote content."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    places = " > ".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__} at {places}"
