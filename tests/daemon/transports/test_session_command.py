"""A RemoteCommand is passed over only if it stays on the host."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farhand.daemon.transports.ssh.session_command import refusal, stays_on_host
from tests.support.connecting import both_transports
from tests.support.wire import fails

STAYING = [
    "/usr/bin/zsh -l",
    "cd /srv/app && exec $SHELL --login",
    'cd "my dir"; export A=1; exec "${SHELL:-/bin/sh}" -l',
    "env TERM=xterm fish",
    "tmux",
    ". ~/.profile; tmux attach",
    "tmux -u -CC new-session -A -s main -c /srv",
    "tmux new -As docker",
    "tmux attach -t main 2>/dev/null || tmux new -s main zsh",
    "bash -lc 'tmux attach || tmux'",
    "screen -dRR main",
    "screen -xRR -S work",
    "zellij attach -c main",
]
LEAVING = [
    "docker exec -it app sh",
    "sudo -i",
    "su - app",
    "ssh -t inner",
    "srun --pty bash",
    "cd /srv && exec chroot . bash",
    "bash -c 'kubectl exec -it pod -- sh'",
    "bash enter.sh",
    "./enter",
    "bash -c 'source enter.sh'",
    "tmux new -A -s main 'docker exec -it app sh'",
    "tmux new -d ssh inner",
    "tmux -c 'ssh inner'",
    "screen -S work ssh inner",
    "screen -d -m toolbox",
    "echo x | ssh inner",
    "echo 'unclosed",
]


@pytest.mark.parametrize("command", STAYING + LEAVING)
def test_commands_are_told_apart(command):
    assert stays_on_host(command) == (command in STAYING)


@given(st.lists(st.sampled_from(STAYING), max_size=3), st.sampled_from(LEAVING), st.integers(0, 3))
def test_one_command_that_leaves_is_enough(staying, leaving, position):
    staying.insert(position, leaving)
    assert not stays_on_host(" && ".join(staying))


def suggestion(message):
    return tomllib.loads("\n".join(line for line in message.split("\n") if line.startswith("  ")))


@given(st.lists(st.sampled_from([*" ;&|'\"\\(#é", "sh", "-c", "tmux", "exec", "x"])).map("".join))
def test_any_text_gets_a_verdict_and_valid_settings(command):
    assert stays_on_host(command) in (True, False)
    assert suggestion(refusal("a.b", command).message)["hosts"]["a.b"]["enter"]


@both_transports
def test_a_host_that_enters_a_container_is_refused_before_any_login(sandbox, transport):
    options = ["RemoteCommand docker exec -it app sh -l", "RequestTTY yes"]
    host = sandbox.add_host("box", options=options, transport=transport)
    with fails("config") as failure:
        sandbox.connect().call("write", host="box", path="file", content="text")
    settings = {"via": "OUTER", "enter": ["docker", "exec", "-i", "app"]}
    assert suggestion(failure.message) == {"hosts": {"box": settings}}
    assert host.sshd.logins() == 0
