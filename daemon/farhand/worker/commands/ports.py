"""Which TCP ports are listened on, and by which job.

The host's own tools are asked, so this works without Python too, in two commands for any number of
jobs. Linux is asked through /proc, FreeBSD through sockstat, and macOS and the rest through lsof.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from farhand.protocol.errors import FarhandError
from farhand.worker.system.machine import Machine

_SECONDS = 20
_PREAMBLE = "export LC_ALL=C PATH=/usr/bin:/bin:/usr/sbin:/sbin:$PATH; unset QUOTING_STYLE; "
# Each prints a line for every process: its pid, its parent and its group.
_LINUX_PROCESSES = (
    "printf '%s\\n' /proc/[0-9]*/stat | xargs cat | "
    r"sed -n 's/^\([0-9]*\) (.*) . \([0-9]*\) \([0-9]*\) .*/\1 \2 \3/p'"
)
_OTHER_PROCESSES = "ps -A -o pid= -o ppid= -o pgid="
_LINUX_LISTENERS = "grep -h ' 0A ' /proc/net/tcp /proc/net/tcp6"
# With /proc/self among them, ls heads each directory with its name even if there is only one more.
_LINUX_SOCKETS = "ls -ln /proc/self/fd \"$@\" | grep -e '^/proc/' -e ' socket:'"
_OTHER_LISTENERS = """
if command -v sockstat >/dev/null; then sockstat -46l -P tcp
elif command -v lsof >/dev/null; then lsof -nP -iTCP -sTCP:LISTEN -Fpn; true
else exit 127; fi
"""
# A row of /proc/net/tcp: the port in hexadecimal, and the socket's inode.
_PROC_ROW = re.compile(r"^ *\d+: \w+:([0-9A-F]{4}) \S+ 0A(?: +\S+){5} +(\d+)", re.M)
_PROC_SOCKET = re.compile(r"^/proc/(\w+)/fd:$| socket:\[(\d+)\]$", re.M)
_SOCKSTAT_ROW = re.compile(r" (\d+) +\d+ +tcp\d* +\S+:(\d+) ")
_LSOF_FIELD = re.compile(r"^p(\d+)$|^n.*:(\d+)$", re.M)


class PortsUnknown(FarhandError):
    def __init__(self) -> None:
        super().__init__("io_error", "cannot list ports: the host lacks /proc, sockstat and lsof")


def is_listened_on(machine: Machine, port: int) -> bool | None:
    """None where that cannot be told, as lsof shows only the account's own processes."""
    with suppress(PortsUnknown, OSError):
        if _has_proc(machine):
            rows = _PROC_ROW.findall(_run(machine, _LINUX_LISTENERS))
            return any(int(number, 16) == port for number, _ in rows)
    return None


def ports_of_jobs(machine: Machine, leaders: Collection[int]) -> dict[int, list[int]]:
    """The ports of each job, by the pid of its supervisor. Raises PortsUnknown."""
    if not leaders:
        return {}
    linux = _has_proc(machine)
    table = _run(machine, _LINUX_PROCESSES if linux else _OTHER_PROCESSES)
    leader_of = job_members(table, leaders)
    if linux:
        directories = [f"/proc/{pid}/fd" for pid in leader_of]
        found = proc_listeners(_run(machine, f"{_LINUX_LISTENERS}; {_LINUX_SOCKETS}", directories))
    else:
        found = tool_listeners(_run(machine, _OTHER_LISTENERS))
    ports: dict[int, set[int]] = {leader: set() for leader in leaders}
    for pid, port in found:
        if pid in leader_of:
            ports[leader_of[pid]].add(port)
    return {leader: sorted(numbers) for leader, numbers in ports.items()}


def job_members(table: str, leaders: Collection[int]) -> dict[int, int]:
    """The leader of each process that is in a leader's group, or descends from one that is."""
    children, pending = defaultdict(list), []
    for row in re.findall(r"^ *(\d+) +(\d+) +(\d+) *$", table, re.M):
        pid, parent, group = map(int, row)
        children[parent].append(pid)
        if group in leaders:
            pending.append((pid, group))
    leader_of: dict[int, int] = {}
    while pending:
        pid, leader = pending.pop()
        if pid not in leader_of:
            leader_of[pid] = leader
            pending += [(child, leader) for child in children[pid]]
    return leader_of


def proc_listeners(text: str) -> Iterator[tuple[int, int]]:
    """Each pid and port, from the rows of /proc/net/tcp and the listings of /proc/PID/fd."""
    port_of = {inode: int(port, 16) for port, inode in _PROC_ROW.findall(text)}
    pid = ""
    for heading, inode in _PROC_SOCKET.findall(text):
        pid = heading or pid
        if inode in port_of and pid.isdecimal():
            yield int(pid), port_of[inode]


def tool_listeners(text: str) -> Iterator[tuple[int, int]]:
    """Each pid and port, from the output of sockstat or lsof."""
    for pid, port in _SOCKSTAT_ROW.findall(text):
        yield int(pid), int(port)
    pid = "0"
    for heading, port in _LSOF_FIELD.findall(text):
        pid = heading or pid
        if port:
            yield int(pid), int(port)


def _has_proc(machine: Machine) -> bool:
    return machine.system.stat_or_none("/proc/net/tcp") is not None


def _run(machine: Machine, script: str, arguments: Iterable[str] = ()) -> str:
    argv = ("/bin/sh", "-c", _PREAMBLE + script, "sh", *arguments)
    status, output, _ = machine.run(argv, seconds=_SECONDS)
    if status == 127:
        raise PortsUnknown
    return output.decode(errors="replace")
