"""The journal's format, and opening, copying and merging its SQLite files."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from farhand.daemon.locations import UNWRITABLE
from farhand.protocol.errors import FarhandError

FORMAT = 2
IN_MEMORY = ":memory:"
SEEN_TABLE = """(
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
    CREATE TABLE IF NOT EXISTS memory {SEEN_TABLE};
    PRAGMA user_version = {FORMAT};
"""
# A spare notes what it began with, since a daemon on another socket may change the journal too.
_BEGIN_SPARE = """
    CREATE TABLE IF NOT EXISTS copied AS SELECT name FROM pending;
    CREATE TABLE IF NOT EXISTS copied_at AS SELECT {now} AS at;
"""
_MERGE = """
    BEGIN;
    DELETE FROM lasting.pending
        WHERE name IN copied AND name NOT IN (SELECT name FROM main.pending);
    REPLACE INTO lasting.pending SELECT * FROM main.pending
        WHERE name NOT IN copied OR name IN (SELECT name FROM lasting.pending);
    DELETE FROM lasting.memory WHERE at < (SELECT at FROM copied_at)
        AND (client, endpoint, file) NOT IN (SELECT client, endpoint, file FROM main.memory);
    REPLACE INTO lasting.memory SELECT * FROM main.memory WHERE at >= (SELECT at FROM copied_at);
    COMMIT;
"""
_UNWRITABLE = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
)
_ROOM_BYTES = 128 << 10

Failure = OSError | sqlite3.Error
FAILURES = (OSError, sqlite3.Error)


def is_unwritable(error: Failure) -> bool:
    """Whether the disk is at fault, rather than what the file holds."""
    if isinstance(error, OSError):
        return error.errno in UNWRITABLE
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _UNWRITABLE


def require_room(path: str) -> None:
    """This raises the system's own reason, which SQLite would not pass on."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    probe = Path(f"{path}.{os.getpid()}")
    probe.touch(0o600)
    try:
        probe.write_bytes(os.urandom(_ROOM_BYTES))  # zeros could be compressed to nothing
    finally:
        probe.unlink()


def is_stored(path: str) -> bool:
    return any(os.path.exists(name) and os.path.getsize(name) for name in (path, f"{path}-wal"))


def remove(path: str) -> None:
    for end in ("", "-wal", "-shm", "-journal"):
        with suppress(OSError):
            os.unlink(path + end)


def open_file(path: str, source: sqlite3.Connection | None = None) -> sqlite3.Connection:
    """Open or create it in the current format. A `source` replaces all that it holds."""
    if path != IN_MEMORY:
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    database = sqlite3.connect(path, isolation_level=None)
    try:
        if source is not None:
            source.backup(database)
        if (stored := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise FarhandError(
                "config", f"{path} has format {stored}, from a newer farhand; upgrade this one"
            )
        database.executescript(
            "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "PRAGMA fullfsync = ON;"  # on macOS, fsync does not reach the drive
            f"PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = {8 << 20};"
            f"BEGIN IMMEDIATE; {_FROM_FORMAT_1 if stored == 1 else ''} {_SCHEMA} COMMIT;"
        )
    except BaseException:
        database.close()
        raise
    return database


def read_into_memory(path: str) -> sqlite3.Connection:
    """A copy in the current format. This needs no room on the disk, and changes nothing there."""

    def read(options: str) -> sqlite3.Connection:
        with closing(sqlite3.connect(f"{Path(path).as_uri()}?{options}", uri=True)) as source:
            source.execute("PRAGMA user_version")  # a backup would not say why it cannot read
            return open_file(IN_MEMORY, source)

    # Without a write-ahead log, SQLite would make one even to read.
    has_log = os.path.exists(f"{path}-wal") and os.path.getsize(f"{path}-wal")
    if not has_log:
        return read("immutable=1")
    try:
        return read("mode=ro")
    except sqlite3.OperationalError:
        return read("mode=ro&readonly_shm=1")


def open_spare(path: str, source: sqlite3.Connection) -> sqlite3.Connection:
    source = open_file(IN_MEMORY, source)
    source.executescript(_BEGIN_SPARE.format(now=time.time()))
    if path == IN_MEMORY:
        return source
    with closing(source):
        return open_file(path, source)


def merge(spare: sqlite3.Connection, path: str) -> None:
    """Apply to the journal at `path` what has changed in the spare."""
    spare.execute("ATTACH ? AS lasting", (path,))
    try:
        spare.executescript(_MERGE)
    finally:
        spare.rollback()
        spare.execute("DETACH lasting")
