"""What the shell's functions print, as values. Anything unexpected raises OSError."""

import os
import re
import stat
from typing import NamedTuple

from farhand.protocol.results import Kind
from farhand.worker.system.primitives import Descriptor, Stat, descriptor_of

from .replies import malformed

_FIELDS = rb"(?P<mode>[0-9a-fA-F]{1,5}) (?P<size>N) (?P<device>-?N) (?P<inode>N) (?P<links>N) "
_OWNER = rb"(?P<uid>N) (?P<gid>N) "
_GNU_TIME = rb"(?P<%s>-?N) [-\d]{8,24} [\d:]{8}(?:\.(?P<%s_part>\d{9}))?(?: [-+]\d{4})? "
_BSD_TIME = rb"(?P<%s>-?N)(?:\.(?P<%s_part>\d{9}))? "
_LISTING = (
    rb"(?P<inode>N) (?P<mode>[-dlpscb](?:[-r][-w][-xsS]){2}[-r][-w][-xtT])[+.@]? (?P<links>N) "
    + _OWNER
    + rb"(?:(?P<size>N)|N,(?:N)?|0x[0-9a-f]{1,16}) (?P<mtime>-?N) "
)
_STATS = {
    style: re.compile(fields.replace(b"N", rb"\d{1,20}") + rb"(?P<path>/.*)\|\n", re.DOTALL)
    for style, fields in {
        "gnu": _FIELDS
        + _OWNER
        + _GNU_TIME % (b"mtime", b"mtime")
        + _GNU_TIME % (b"ctime", b"ctime"),
        "bsd": _FIELDS
        + _OWNER
        + _BSD_TIME % (b"mtime", b"mtime")
        + _BSD_TIME % (b"ctime", b"ctime"),
        "ls": _LISTING,
    }.items()
}
_TYPES = {
    "-": stat.S_IFREG,
    "d": stat.S_IFDIR,
    "l": stat.S_IFLNK,
    "p": stat.S_IFIFO,
    "s": stat.S_IFSOCK,
    "c": stat.S_IFCHR,
    "b": stat.S_IFBLK,
}
_KINDS: dict[bytes, Kind] = {b"f": "file", b"d": "directory", b"l": "symlink", b"o": "other"}
_FACTS = re.compile(
    rb"(\d{1,10})\0([ -~]{1,64})\0([^\0]{0,255})\0([-0-9a-f]{0,64})\0([0-7]{1,4})\0(gnu|bsd|ls)\0"
    rb"(/[^\0]*)\n"
)
_SIZE = re.compile(rb"(\d{1,20})\n")
_INODE = re.compile(rb"\d{1,20}")
_DESCRIPTOR = re.compile(rb"(\d{1,10}) (\d{1,20}) ([0-7]{1,12})")
_PROGRESS = re.compile(rb"(?:status\.(\d{1,3})\n)?((?:fed\.\d{1,20}\n)*)(notice\n)?")


class Facts(NamedTuple):
    uid: int
    kernel: str
    hostname: str
    boot_id: str
    umask: int
    stat_style: str
    directory: str


class Progress(NamedTuple):
    status: int | None  # as `$?` gives it
    unread: set[int]  # the pieces of input that the command has yet to take
    notice: bool  # whether the shell remarked on how the command ended


def parse_facts(output: bytes) -> Facts:
    uid, kernel, hostname, boot_id, umask, style, directory = map(
        os.fsdecode, _match(_FACTS, output).groups()
    )
    return Facts(int(uid), kernel, hostname, boot_id, int(umask, 8), style, directory)


def parse_environment(output: bytes) -> dict[str, str]:
    pairs = (os.fsdecode(entry).partition("=") for entry in output.split(b"\0"))
    return {name: value for name, equals, value in pairs if name and equals}


def parse_stat(style: str, output: bytes) -> tuple[str, Stat]:
    """A path, and what was found there."""
    match = _match(_STATS[style], output)
    fields = {name: value for name, value in match.groupdict().items() if value is not None}
    mtime_ns = _nanoseconds(fields, "mtime")
    return os.fsdecode(fields["path"]), Stat(
        mode=_listed_mode(fields["mode"].decode()) if style == "ls" else int(fields["mode"], 16),
        size=int(fields.get("size", 0)),
        mtime_ns=mtime_ns,
        ctime_ns=_nanoseconds(fields, "ctime") if "ctime" in fields else mtime_ns,
        device=int(fields.get("device", 0)),
        inode=int(fields["inode"]),
        links=int(fields["links"]),
        uid=int(fields["uid"]),
        gid=int(fields["gid"]),
    )


def _nanoseconds(fields: dict[str, bytes], name: str) -> int:
    return int(fields[name]) * 10**9 + int(fields.get(f"{name}_part", 0))


def _listed_mode(letters: str) -> int:
    mode = _TYPES[letters[0]]
    for index, letter in enumerate(letters[1:]):
        if letter in "rwxst":
            mode |= 0o400 >> index
        if letter in "sStT":
            mode |= stat.S_ISUID >> index // 3
    return mode


def parse_entries(output: bytes) -> list[tuple[str, Kind]]:
    *records, rest = output.split(b"\0")
    if rest:
        raise malformed()
    entries = []
    for record in records:
        kind, name = _KINDS.get(record[:1]), record[1:]
        if kind is None or name in (b"", b".", b"..") or b"/" in name:
            raise malformed()
        entries.append((os.fsdecode(name), kind))
    return entries


def parse_path(output: bytes, *, absolute: bool) -> str:
    if not output or b"\0" in output or (absolute and not output.startswith(b"/")):
        raise malformed()
    return os.fsdecode(output)


def parse_size(output: bytes, *, at_least: int) -> int:
    size = int(_match(_SIZE, output)[1])
    if size < at_least:
        raise malformed()
    return size


def parse_inode(output: bytes) -> int:
    return int(_match(_INODE, output)[0])


def parse_presence(output: bytes, count: int) -> list[bool]:
    if len(output) != count or output.strip(b"01"):
        raise malformed()
    return [digit == ord("1") for digit in output]


def parse_descriptors(output: bytes) -> list[Descriptor]:
    descriptors = []
    for line in output.splitlines():
        pid, position, flags = _match(_DESCRIPTOR, line).groups()
        descriptors.append(descriptor_of(int(pid), int(flags, 8), int(position)))
    return descriptors


def parse_progress(output: bytes) -> Progress:
    status, unread, notice = _match(_PROGRESS, output).groups()
    numbers = {int(name.removeprefix(b"fed.")) for name in unread.split()}
    return Progress(None if status is None else int(status), numbers, notice is not None)


def _match(pattern: re.Pattern[bytes], output: bytes) -> re.Match[bytes]:
    match = pattern.fullmatch(output)
    if match is None:
        raise malformed()
    return match
