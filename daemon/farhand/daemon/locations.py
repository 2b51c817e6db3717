"""Where the daemon keeps its files. Machines that share a home never write to the same one."""

import errno
import functools
import glob
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from farhand.protocol.errors import FarhandError
from farhand.protocol.rendezvous import make_private_directory, xdg_directory
from farhand.worker.contract.files import own_boot_id
from farhand.worker.contract.identity import Identity

UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)


def config_directory() -> str:
    return f"{xdg_directory('XDG_CONFIG_HOME', '.config')}/farhand"


def state_directory() -> str:
    return f"{xdg_directory('XDG_STATE_HOME', '.local/state')}/farhand"


def prepare_state_directory() -> None:
    """If it cannot be made now, it is made when something is first stored in it."""
    try:
        make_private_directory(state_directory())
    except FarhandError as error:
        if getattr(error.__cause__, "errno", None) not in UNWRITABLE:
            raise


def record_directory() -> str:
    return f"{state_directory()}/log"


def record() -> str:
    return f"{record_directory()}/record{_suffix(state_directory())}.jsonl"


def all_records() -> list[str]:
    """This machine's, and those of the others that share the home."""
    return sorted({record(), *glob.glob(f"{glob.escape(record_directory())}/record*.jsonl")})


def log() -> str:
    return f"{state_directory()}/daemon{_suffix(state_directory())}.log"


def journal() -> str:
    return f"{state_directory()}/journal-{_machine_key(state_directory())}.sqlite"


def first_release_journal() -> str:
    """The one that all machines shared."""
    return f"{state_directory()}/journal.sqlite"


def spare_journal(socket_path: str) -> str:
    """The socket's directory is usually in memory, so it has room when the home has none."""
    return f"{socket_path}.journal"


def all_journals(socket_path: str) -> list[str]:
    stored = glob.glob(f"{glob.escape(state_directory())}/journal*.sqlite")
    return sorted({journal(), spare_journal(socket_path), *stored})


def spare_record(socket_path: str) -> str:
    return f"{socket_path}.record"


@functools.cache
def _machine_key(state: str) -> str:
    return Identity(_ThisMachine(), _output_of, state).key()


@functools.cache
def _suffix(state: str) -> str:
    """The first machine to use a home has the plain names, so most people see no others."""
    key, first = _machine_key(state), f"{state}/machines/.first"
    with suppress(OSError):
        os.symlink(key, first)
    with suppress(OSError):
        if os.readlink(first) != key:
            return f"-{key}"
    return ""


def _output_of(*argv: str) -> bytes:
    return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False).stdout


class _ThisMachine:
    """What `Identity` needs of a worker's primitives, which the daemon may not import."""

    native = True

    def __init__(self) -> None:
        self.hostname = os.uname().nodename
        self.boot_id = own_boot_id()

    def read_file(self, path: str, limit: int) -> bytes:
        return Path(path).read_bytes()[:limit]

    def readlink(self, path: str) -> str:
        return os.readlink(path)

    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def entries(self, directory: str) -> list[tuple[str, None]]:
        return [(name, None) for name in os.listdir(directory)]

    def make_directories(self, path: str, mode: int) -> None:
        os.makedirs(path, mode, exist_ok=True)

    def symlink(self, target: str, path: str) -> None:
        os.symlink(target, path)

    def rename(self, source: str, destination: str) -> None:
        os.rename(source, destination)

    def mount_table(self) -> bytes:
        with suppress(FileNotFoundError):
            return Path("/proc/self/mountinfo").read_bytes()
        return b""
