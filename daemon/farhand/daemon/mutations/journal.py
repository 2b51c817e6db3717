"""What must survive the daemon's death: mutations in flight, and what named clients have read.

While its disk is full or read-only, the journal goes on in a spare copy, and is merged back once
there is room. If the spare has no room either, the copy is in memory, and `at_risk` says so.
"""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

import structlog

from farhand.daemon.mutations import journal_file
from farhand.daemon.mutations.journal_file import FAILURES, IN_MEMORY, Failure, is_unwritable
from farhand.protocol.errors import FarhandError

_log = structlog.get_logger()
_SEEN_SECONDS = 30 * 86400
_MAX_SEEN_ROWS = 200_000


class Journal:
    """A commit reaches the operating system before it returns, so `kill -9` loses nothing.

    A new one starts as a copy of `inherited`, which stays for other machines that share the home.
    """

    def __init__(self, path: str, spare: str = IN_MEMORY, inherited: str | None = None) -> None:
        self.path = self._place = path
        self.problem: str | None = None  # why it is not at `path`
        self._spare = spare
        self._inherited = inherited
        self._unnamed = sqlite3.connect(IN_MEMORY, isolation_level=None)
        self._unnamed.execute(f"CREATE TABLE memory {journal_file.SEEN_TABLE}")
        self._opening = path
        try:
            self._open()
        except FAILURES as error:
            raise FarhandError(
                "config",
                f"cannot open {self._opening}: {error}; "
                "to start afresh without its fences, move it",
            ) from error
        self.prune()

    def _open(self) -> None:
        if journal_file.is_stored(self._spare):  # the last daemon ended before there was room
            self._opening = self._spare
            self._database, self._place = journal_file.read_into_memory(self._spare), IN_MEMORY
            self.problem = f"{self.path} could not be written"
            self.return_if_possible()
            return
        try:
            self._database = self._open_lasting()
        except FAILURES as error:
            if not is_unwritable(error):
                raise
            self._database = self._stored_copy()
            self._step_aside(error)

    def _open_lasting(self) -> sqlite3.Connection:
        if not journal_file.is_stored(self.path):
            journal_file.require_room(self.path)
            staged = f"{self.path}.{os.getpid()}"  # so that no journal is ever half inherited
            try:
                with closing(self._stored_copy()) as copy:
                    journal_file.open_file(staged, copy).close()
                if not journal_file.is_stored(self.path):
                    os.rename(staged, self.path)
            finally:
                journal_file.remove(staged)
        self._opening = self.path
        return journal_file.open_file(self.path)

    def _stored_copy(self) -> sqlite3.Connection:
        for path in (self.path, self._inherited):
            if path is not None and journal_file.is_stored(path):
                self._opening = path
                return journal_file.read_into_memory(path)
        return journal_file.open_file(IN_MEMORY)

    def _step_aside(self, error: Failure) -> None:
        """Go on in the next place: from the journal to the spare, and from there to memory."""
        leaving = self._place
        if leaving == self.path:
            self.problem = _reason(self.path, error)
            _log.warning("journal_moved", reason=self.problem)
        self._move_to(IN_MEMORY)
        if leaving == self.path:
            self._use_spare()

    def _move_to(self, place: str) -> None:
        moved = journal_file.open_spare(place, self._database)
        self._database.close()
        self._database, self._place = moved, place

    def _use_spare(self) -> None:
        if self._place == IN_MEMORY != self._spare:
            was_stored = journal_file.is_stored(self._spare)
            try:
                journal_file.require_room(self._spare)
                self._move_to(self._spare)
            except FAILURES:
                if not was_stored:
                    journal_file.remove(self._spare)

    def return_if_possible(self) -> None:
        if self._place == self.path:
            return
        try:
            journal_file.require_room(self.path)
            self._open_lasting().close()
            journal_file.merge(self._database, self.path)
            lasting = journal_file.open_file(self.path)
        except FAILURES as error:
            self.problem = _reason(self.path, error)
            return self._use_spare()
        self._database.close()
        self._database, self._place, self.problem = lasting, self.path, None
        journal_file.remove(self._spare)
        _log.info("journal_returned")

    @property
    def at_risk(self) -> bool:
        """Whether what is stored now would die with the daemon."""
        return self._place == IN_MEMORY

    def no_room(self) -> FarhandError:
        return FarhandError(
            "no_space",
            f"the daemon's own disk has no room for its journal ({self.problem}), nor has "
            f"{os.path.dirname(self._spare)}; until then, files can be removed but not changed",
        )

    def execute(
        self, statement: str, values: Sequence[object] = (), *, lasting: bool = True
    ) -> list[Any]:
        """What is not `lasting` is kept in memory, in a table `memory` of its own."""
        try:
            while True:
                database = self._database if lasting else self._unnamed
                try:
                    return database.execute(statement, values).fetchall()
                except sqlite3.Error as error:
                    if not lasting or self.at_risk or not is_unwritable(error):
                        raise
                    self._step_aside(error)
        except sqlite3.Error as error:
            raise FarhandError(
                "io_error", f"cannot use the journal {self.path}: {error}"
            ) from error

    def prune(self) -> None:
        oldest = time.time() - _SEEN_SECONDS
        with suppress(FarhandError):
            self.execute("DELETE FROM memory WHERE at < ?", (oldest,))
            for lasting in (True, False):
                self.execute(
                    "DELETE FROM memory WHERE at < "
                    f"(SELECT at FROM memory ORDER BY at DESC LIMIT 1 OFFSET {_MAX_SEEN_ROWS})",
                    lasting=lasting,
                )

    def close(self) -> None:
        self.return_if_possible()
        self._database.close()
        self._unnamed.close()


def _reason(path: str, error: Failure) -> str:
    try:
        journal_file.require_room(path)
    except OSError as cause:
        return f"{os.path.dirname(path)}: {cause.strerror}"
    return f"{path}: {error}"
