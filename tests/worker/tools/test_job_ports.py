"""The ports that jobs listen on."""

import shlex
import socket
import sys

from hypothesis import given
from hypothesis import strategies as st

from farhand.worker.commands.ports import job_members, proc_listeners, tool_listeners
from tests.support.jobs import start, until_exists
from tests.support.ports import reserve_port

_LISTEN = """
import os, socket, sys, time
if sys.argv[2] == "::1":
    os.setsid()
family = socket.AF_INET6 if ":" in sys.argv[2] else socket.AF_INET
listener = socket.create_server((sys.argv[2], int(sys.argv[1])), family=family)
parent = os.getppid()
while os.getppid() == parent:
    time.sleep(0.05)
"""


def listening(port, address="127.0.0.1"):
    """One on ::1 also leaves the job's process group."""
    return shlex.join([sys.executable, "-c", _LISTEN, str(port), address])


def test_a_job_reports_its_ports_and_is_waited_for(remote):
    with reserve_port() as one, reserve_port() as two, socket.create_server(("127.0.0.1", 0)):
        first, second = (holder.getsockname()[1] for holder in (one, two))
        servers = f"{listening(first)} & {listening(second, '::1')} & wait"
        job = start(remote, f"{until_exists('go')}; {servers}")
        idle = start(remote, "sleep 600")
        try:
            early = remote.run("job", "wait", job, "--port", str(first), "--timeout", "0.3")
            assert early.returncode == 124
            (remote.dir / "go").touch()
            remote.run("job", "wait", job, "--port", str(first), check=True)
            both = sorted([first, second])
            assert remote.wire.call("job_wait", job=job, port=second)["ports"] == both
            listing = remote.wire.call("job_list", render=True)
            ports = {row["job"]: row.get("ports") for row in listing["jobs"]}
            assert (ports[job], ports[idle]) == (both, [])
            assert f"listening on {both[0]}, {both[1]}" in listing["display"]
            assert f"{both[0]},{both[1]}" in remote.run("job", "ls").stdout.decode()
            hosts = f"{remote.name},{remote.name}"
            remote.run("job", "wait", "-H", hosts, job, "--port", str(first), check=True)
        finally:
            for name in job, idle:
                remote.wire.call("job_kill", job=name)


def test_a_job_that_ends_first_is_a_failure_though_another_program_listens(remote):
    with socket.create_server(("127.0.0.1", 0)) as other:
        job = start(remote, "sleep 0.3")
        done = remote.run("job", "wait", job, "--port", str(other.getsockname()[1]))
    assert done.returncode == 1 and b"has ended, so it does not listen" in done.stderr


def test_the_output_of_sockstat_and_lsof():
    sockstat = (
        "USER     COMMAND    PID   FD PROTO  LOCAL ADDRESS         FOREIGN ADDRESS\n"
        "dev      node       4021  19 tcp6   ::1:5173              *:*\n"
        "dev      python3.11 977   3  tcp46  *:8000                *:*\n"
        "?        ?          ?     ?  tcp4   *:2049                *:*\n"
    )
    lsof = "p4021\nf19\nn[::1]:5173\np977\nf3\nn*:8000\n"
    for text in sockstat, lsof:
        assert list(tool_listeners(text)) == [(4021, 5173), (977, 8000)]


@given(st.lists(st.tuples(*[st.integers(0, 6)] * 3)), st.text("pn:/ 019A[]\ntcé²"))
def test_any_table_or_text_is_read_to_its_end(rows, noise):
    table = "".join(f"{pid} {parent} {group}\n" for pid, parent, group in rows)
    members = job_members(table, [3])
    assert {pid for pid, _, group in rows if group == 3} <= members.keys()
    assert all(pid in members for pid, parent, _ in rows if parent in members)
    assert all(port >= 0 for _, port in [*tool_listeners(noise), *proc_listeners(noise)])
