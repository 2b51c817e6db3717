"""What must survive the daemon's death: mutations in flight, and what named clients have read."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from farhand.protocol.errors import FarhandError

FORMAT = 2
_SEEN_DAYS = 30
_MAX_SEEN_ROWS = 200_000
_SEEN_TABLE = """(
    client BLOB, endpoint BLOB, file BLOB, version BLOB, was_read INTEGER, written REAL, at REAL,
    shown BLOB, PRIMARY KEY (client, endpoint, file)
) WITHOUT ROWID"""
# `shown` is NULL for a file that was shown whole, as every read counted in format 1.
_FROM_FORMAT_1 = "ALTER TABLE memory ADD COLUMN shown BLOB;"
# The table `memory` has the seen versions of named clients. Those of the others are not stored.
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS pending (
        name TEXT PRIMARY KEY, owner BLOB, entry TEXT
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS memory {_SEEN_TABLE};
    PRAGMA user_version = {FORMAT};
    COMMIT;
    CREATE TEMP TABLE seen_by_unnamed {_SEEN_TABLE};
"""


class Journal:
    """A commit reaches the operating system before it returns, so `kill -9` loses nothing."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._database = database = sqlite3.connect(path, isolation_level=None)
            if (stored := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise FarhandError(
                    "config", f"{path} has format {stored}, from a newer farhand; upgrade this one"
                )
            database.executescript(
                "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "PRAGMA fullfsync = ON;"  # on macOS, fsync does not reach the drive
                f"PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = {8 << 20};"
                f"BEGIN IMMEDIATE; {_FROM_FORMAT_1 if stored == 1 else ''} {_SCHEMA}"
            )
        except (OSError, sqlite3.Error) as error:
            raise FarhandError(
                "config",
                f"cannot open {path}: {error}; to start afresh without its fences, move it",
            ) from error
        self.prune()

    def execute(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise FarhandError(
                "io_error", f"cannot use the journal {self.path}: {error}"
            ) from error

    def prune(self) -> None:
        with suppress(FarhandError):
            self.execute("DELETE FROM memory WHERE at < ?", (time.time() - _SEEN_DAYS * 86400,))
            for table in ("memory", "seen_by_unnamed"):
                self.execute(
                    f"DELETE FROM {table} WHERE at < "
                    f"(SELECT at FROM {table} ORDER BY at DESC LIMIT 1 OFFSET {_MAX_SEEN_ROWS})"
                )

    def close(self) -> None:
        self._database.close()
