"""What can be shown of the service with no user manager, and so with no root."""

import os
import shutil
import socket
import subprocess

import pytest

from farhand.client.setup.systemd import render_units
from farhand.protocol.errors import FarhandError
from tests.support.programs import program
from tests.support.sandbox import FARHAND
from tests.support.waiting import wait_until
from tests.support.wire import Wire, fails


@pytest.fixture
def notices(sandbox):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(sandbox.root / "notify"))
        manager.settimeout(30)
        yield manager


def activate(sandbox, *options, **env):
    sandbox.socket.parent.mkdir(0o700)
    passed = [f"--setenv={name}={value}" for name, value in sandbox.environment(env).items()]
    command = [program("systemd-socket-activate"), f"--listen={sandbox.socket}", *options, *passed]
    process = subprocess.Popen(
        [*command, FARHAND, "daemon"], env=sandbox.environment(), stderr=subprocess.PIPE
    )
    sandbox.own(process.stderr)
    assert b"Listening on" in process.stderr.readline()
    return process


def test_systemd_accepts_every_line_of_the_units(sandbox, monkeypatch):
    monkeypatch.setattr("sys.argv", [FARHAND])
    monkeypatch.setenv("FARHAND_SOCKET", str(sandbox.socket))
    for name, text in render_units().items():
        (sandbox.home / name).write_text(text)
    verify = [program("systemd-analyze"), "--user", "--recursive-errors=no", "--man=no", "verify"]
    done = sandbox.execute(*verify, "./farhand.socket", "./farhand.service", check=True)
    assert b"farhand" not in done.stderr


@pytest.mark.parametrize("path", ["/a\nExecStartPre=/bin/true", '/a"b', "/a\\", "/a\udcff"])
def test_a_path_that_a_unit_cannot_hold_is_refused(monkeypatch, path):
    monkeypatch.setenv("XDG_STATE_HOME", path)
    with pytest.raises(FarhandError, match="cannot go in a unit file"):
        render_units()


def test_an_activated_daemon_reports_to_systemd_and_keeps_that_from_commands(sandbox, notices):
    daemon = activate(sandbox, NOTIFY_SOCKET=notices.getsockname(), WATCHDOG_USEC=300_000)
    with Wire(sandbox.socket) as wire:  # no greeting, so commands get the daemon's environment
        assert wire.call("status")["pid"] == daemon.pid
        surroundings = wire.call("bash", command="env; ls -l /proc/$$/fd")["stdout"]
    assert "HOME=" in surroundings
    assert not [word for word in ("LISTEN_", "WATCHDOG_", "NOTIFY_") if word in surroundings]
    assert {notices.recv(100) for _ in range(4)} == {b"READY=1", b"WATCHDOG=1"}
    daemon.terminate()
    wait_until(lambda: notices.recv(100) == b"STOPPING=1")
    assert daemon.wait(30) == 0
    assert sandbox.socket.is_socket(), "the socket is systemd's to remove"


def test_an_activated_daemon_that_cannot_start_answers_with_the_reason(sandbox):
    (sandbox.home / ".local").write_text("in the way")
    daemon = activate(sandbox)
    with Wire(sandbox.socket) as wire, fails("config") as refusal:
        wire.call("status")
    assert f"the daemon did not start: cannot create {sandbox.state_dir}" in refusal.message
    assert daemon.wait(30) == 2, "the status that the unit does not restart on"


def test_a_socket_of_the_wrong_kind_is_refused(sandbox):
    daemon = activate(sandbox, "--datagram")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
        client.sendto(b"wake", str(sandbox.socket))
    assert daemon.wait(30) == 2
    assert b"needs ListenStream=PATH" in daemon.stderr.read()


def test_a_daemon_started_on_demand_does_not_speak_for_its_clients_service(sandbox, notices):
    sandbox.run("daemon", "--start", env={"NOTIFY_SOCKET": notices.getsockname()}, check=True)
    sandbox.stop_daemon()
    notices.setblocking(False)
    with pytest.raises(BlockingIOError):
        notices.recv(100)


@pytest.mark.parametrize("has_systemctl", [True, False])
def test_setup_without_a_manager_changes_nothing_and_says_so(sandbox, has_systemctl):
    path = sandbox.env["PATH"] if has_systemctl else str(sandbox.root / "bin")
    assert bool(shutil.which("systemctl", path=path)) == has_systemctl
    done = sandbox.run("setup", "systemd", env={"PATH": path})
    assert done.returncode == 2
    assert b"any farhand command starts the daemon" in done.stderr
    assert os.listdir(sandbox.config_dir.parent) == ["farhand"]


def test_undo_without_a_manager_still_removes_the_units(sandbox):
    (wants := sandbox.home / ".config/systemd/user/sockets.target.wants").mkdir(parents=True)
    for name, text in render_units().items():
        (wants.parent / name).write_text(text)
    (wants / "farhand.socket").symlink_to("../farhand.socket")
    sandbox.run("setup", "systemd", "--undo", check=True)
    assert list(wants.parent.rglob("*")) == [wants]


def test_setup_refuses_a_limit_that_it_would_not_apply(sandbox):
    done = sandbox.run("setup", "systemd", "--hosts", "web1")
    assert done.returncode == 2
    assert b"`setup systemd` takes no --hosts" in done.stderr
