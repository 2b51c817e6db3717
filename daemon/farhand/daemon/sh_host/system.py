"""The primitives on a host that offers nothing but `sh`."""

import errno
import os
import secrets
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.resources import files

from farhand.protocol.results import Kind
from farhand.worker.system.primitives import File, NotRegular, Process, Stat, System, kind_of

from .channel import Channel, Request
from .file import HEAD_BYTES, ShellFile, octal
from .locks import Locks
from .parsing import parse_entries, parse_environment, parse_facts, parse_path, parse_stat
from .process import ShellProcess
from .quoting import printf_formats, quote
from .replies import malformed

_ENVIRONMENT_BYTES = 4 << 20
_ENTRIES_BYTES = 64 << 20
_MOUNTS_BYTES = 16 << 20
_ARGUMENT_BYTES = 48 << 10  # of paths for one program: well within any system's limit
_STAT_BYTES = 512  # of fields for one path
_SCRIPTS = ("session", "files", "contents", "proc", "processes", "bsd")
_EVERY_BYTE = b"-" + bytes(range(256)) + b"\x001\\n%s"


class ShellSystem(System):
    native = False

    def __init__(self, connection: socket.socket) -> None:
        """`connection` is blocking, and leads to the stdin and stdout of a fresh `sh`."""
        self.channel = Channel(connection)
        self.locks = Locks(self.channel)
        self._files: set[ShellFile] = set()
        self._files_lock = threading.Lock()
        try:
            self._introduce()
        except BaseException:
            self.close()
            raise

    def _introduce(self) -> None:
        # The environment is read before `fh_begin`, which changes it.
        environment = Request("fh_environment", limit=_ENVIRONMENT_BYTES)
        environment.text += b"{ fh_begin; } </dev/null >/dev/null 2>&1\n"
        about, attributes = Request("fh_facts"), Request("fh_attribute_support")
        echo = Request("printf", *printf_formats(_EVERY_BYTE))
        script = b"".join(map(_script, _SCRIPTS))
        self.channel.start(script + b"fh_supervisor=%s\n" % quote(_script("supervisor")))
        self.channel.send(environment, about, attributes, echo)
        if echo.output() != _EVERY_BYTE:
            raise OSError(errno.EILSEQ, "The host's shell does not pass every byte unchanged")
        facts = parse_facts(about.output())
        self.environ = parse_environment(environment.output())
        self.description = f"sh on {facts.kernel}"
        self.kernel = facts.kernel
        self.uid = facts.uid
        self.login_directory = facts.directory
        self.home = self.environ.get("HOME") or facts.directory
        self.hostname = facts.hostname
        self.boot_id = facts.boot_id
        self.blind_to_attributes = attributes.output() == b"unseen"
        self._umask = facts.umask
        self._stat_style = facts.stat_style

    def close(self) -> None:
        """End the session. The socket itself is still the caller's to close."""
        self.channel.close()

    def ping(self) -> None:
        # Behind a long copy or sync, an answer would come too late to show that the host lives.
        if not self.channel.busy:
            self.channel.ask("true")

    def stat_request(self, path: str, *, follow: bool = True) -> Request:
        return Request("fh_stat", "", "-L" if follow else "--", _absolute(path), path=path)

    def stat_from(self, request: Request) -> Stat:
        return parse_stat(self._stat_style, request.output())[1]

    def stat(self, path: str, *, follow: bool = True) -> Stat:
        request = self.stat_request(path, follow=follow)
        self.channel.send(request)
        return self.stat_from(request)

    def stat_each(self, paths: Sequence[str]) -> list[Stat | None]:
        separator = secrets.token_hex(8).encode()
        requests = []
        for batch in _batches(paths):
            limit = sum(len(path) + _STAT_BYTES for path in batch)
            requests.append(Request("fh_stat", separator, "--", *batch, limit=limit))
            self.channel.send(requests[-1])
        stats: dict[str, Stat] = {}
        for request in requests:
            output = request.reply()._replace(status=0).checked(None)  # some may be missing
            stats.update(parse_stat(self._stat_style, r) for r in output.split(separator)[1:])
        return [stats.get(os.fsdecode(os.fsencode(path))) for path in paths]

    def resolve(self, path: str, *, follow: bool = True) -> str:
        found = self.channel.ask("fh_resolve", _absolute(path), "follow" * follow, path=path)
        return parse_path(found, absolute=True)

    def resolve_each(self, paths: Sequence[str]) -> list[str]:
        requests = [Request("fh_resolve", _absolute(path), path=path) for path in paths]
        self.channel.send(*requests)
        resolved = list(paths)
        for index, request in enumerate(requests):
            with suppress(OSError):
                resolved[index] = parse_path(request.output(), absolute=True)
        return resolved

    def readlink(self, path: str) -> str:
        return parse_path(self._ask("fh_readlink", path), absolute=False)

    def entries(self, directory: str) -> list[tuple[str, Kind]]:
        return parse_entries(self._ask("fh_entries", directory, limit=_ENTRIES_BYTES))

    def open(self, path: str, *, write: bool = False) -> File:
        look = self.stat_request(path)
        head = Request("fh_read", path, 0, HEAD_BYTES, path=path, limit=HEAD_BYTES)
        checks = [Request("fh_require_writable", path, path=path)] if write else []
        self.channel.send(look, head, *checks)
        opened = self.stat_from(look)
        if kind_of(opened.mode) == "directory":
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        if kind_of(opened.mode) != "file":
            raise NotRegular(path)
        for check in checks:
            check.output()
        return self._track(ShellFile(self, path, opened, head=head.output(), writable=write))

    def create(self, path: str, mode: int) -> File:
        allowed = mode & ~self._umask
        special = octal(allowed) if allowed & ~0o666 else ""  # a redirection cannot set these
        make = Request("fh_create", path, _umask_for(allowed), special, path=path)
        look = self.stat_request(path, follow=False)
        self.channel.send(make, look)
        make.output()
        file = ShellFile(self, path, self.stat_from(look), created=True)
        if kind_of(file.opened.mode) != "file":
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
        if file.opened.mode & 0o666 & ~mode:
            file.narrow(mode)
        return self._track(file)

    def open_directory(self, path: str) -> File:
        opened = self.stat(path)
        if kind_of(opened.mode) != "directory":
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
        return self._track(ShellFile(self, path, opened))

    def _track(self, file: ShellFile) -> ShellFile:
        with self._files_lock:
            self._files.add(file)
        return file

    def forget(self, file: ShellFile) -> None:
        with self._files_lock:
            self._files.discard(file)

    def mkdir(self, path: str, mode: int) -> None:
        allowed = mode & ~self._umask
        # The umask leaves no moment of wider access, but a default ACL overrides it.
        exact = () if mode == 0o777 else ("-m", f"{allowed:o}")
        self.channel.ask("fh_mkdir", _umask_for(allowed), *exact, _absolute(path), path=path)

    def make_directories(self, path: str, mode: int) -> None:
        if mode == 0o777:  # one round trip at any depth, but -p cannot give parents a mode
            self.channel.ask("fh_mkdir", _umask_for(~self._umask), "-p", _absolute(path), path=path)
        else:
            super().make_directories(path, mode)

    def remove_tree(self, path: str) -> None:
        self.channel.ask("rm", "-rf", _absolute(path), path=path)

    def symlink(self, target: str, path: str) -> None:
        self.channel.ask("fh_symlink", target, _absolute(path), path=path)

    def link(self, source: str, path: str) -> None:
        self.channel.ask("ln", _absolute(source), _absolute(path), path=path)

    def rename(self, source: str, destination: str) -> None:
        self.channel.ask("fh_rename", _absolute(source), _absolute(destination), path=source)
        with self._files_lock:
            for file in self._files:
                if f"{file.location}/".startswith(f"{source}/"):
                    file.location = destination + file.location[len(source) :]

    def unlink(self, path: str) -> None:
        self._ask("rm", path)

    def rmdir(self, path: str) -> None:
        self._ask("rmdir", path)

    def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        merge: bool = False,
        umask: int | None = None,
    ) -> Process:
        _absolute(argv[0])
        umask = self._umask if umask is None else umask
        return ShellProcess(
            self.channel, argv, cwd=_absolute(cwd), env=env, merge=merge, umask=umask
        )

    def set_umask(self, umask: int) -> int:
        previous, self._umask = self._umask, umask
        return previous

    def which(self, names: Sequence[str], directories: Sequence[str]) -> str | None:
        paths = [f"{directory}/{name}" for name in names for directory in directories]
        paths = [path for path in paths if path.startswith("/")]
        program = os.fsdecode(self.channel.ask("fh_which", *paths))
        if program and program not in paths:
            raise malformed()
        return program or None

    def mount_table(self) -> bytes:
        return self.channel.ask("fh_mount_table", limit=_MOUNTS_BYTES)

    def mounts_mentioning(self, text: bytes) -> list[bytes]:
        return self.channel.ask("fh_mounts", text, limit=_MOUNTS_BYTES).split(b"\n")

    def _ask(self, command: str, path: str, limit: int = 1 << 16) -> bytes:
        return self.channel.ask(command, _absolute(path), path=path, limit=limit)


def _script(name: str) -> bytes:
    return files(__package__).joinpath(f"{name}.sh").read_bytes()


def _absolute(path: str) -> str:
    """Anything else could be taken for an option."""
    if not path.startswith("/"):
        raise OSError(errno.EINVAL, "Not an absolute path", path)
    return path


def _umask_for(mode: int) -> str:
    return f"{~mode & 0o777:03o}"


def _batches(paths: Sequence[str]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for path in paths:
        raw = os.fsencode(_absolute(path))
        if batch and size + len(raw) > _ARGUMENT_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(raw)
        size += len(raw) + 9  # with its terminator and pointer
    if batch:
        yield batch
