"""With no terminal, nothing waits for an editor, a pager or a prompt."""

import pytest

from tests.support.box import Box

HANG = "sleep 600 #"
PROFILE = f"""
export EDITOR='{HANG}' VISUAL='{HANG}' PAGER='{HANG}' MANPAGER='{HANG}' KUBE_EDITOR='{HANG}'
export GIT_ASKPASS=~/hang SSH_ASKPASS=~/hang DISPLAY=:0
"""
GIT_CONFIG = f"""
[user]\nname = Tester\nemail = tester@example.org
[core]\neditor = "{HANG}"\naskPass = ~/hang
[sequence]\neditor = "{HANG}"
"""


@pytest.fixture(scope="module")
def host(shared_sandbox):
    files = {".profile": PROFILE, ".gitconfig": GIT_CONFIG, "hang": f"#!/bin/sh\n{HANG}"}
    host = Box(shared_sandbox, "box", files)
    (host.home / "hang").chmod(0o755)
    host.output("git init -qb main; for n in 1 2; do git commit -q --allow-empty -m $n; done")
    return host


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("git commit --amend --allow-empty", "no terminal for an editor"),
        ("git rebase -i HEAD~", "no terminal for an editor"),
        ("echo url=https://127.0.0.1 | git credential fill", "terminal prompts disabled"),
        ("ssh-keygen -qN secret -t ed25519 -f key && ssh-keygen -yf key", "passphrase"),
        ('eval "${KUBE_EDITOR:-${VISUAL:-$EDITOR}}" file', ""),
    ],
)
def test_what_would_wait_fails(host, command, complaint):
    result = host.call("bash", command=command, timeout=20)
    assert result["exit_code"] != 0
    assert complaint in result["stderr"]


def test_a_pager_prints_and_a_job_does_not_wait_either(host):
    assert host.output('echo text | eval "${MANPAGER:-$PAGER}"') == "text"
    assert "no terminal" in host.job_output("git commit --amend --allow-empty")


@pytest.mark.parametrize(
    ("command", "env"),
    [
        ("git commit --amend --allow-empty", {"EDITOR": "echo chosen"}),
        ("git commit --amend --allow-empty", {"GIT_EDITOR": "echo chosen"}),
        ("VISUAL='echo chosen' git commit --amend --allow-empty", {}),
        ("git -c core.editor='echo chosen' commit --amend --allow-empty", {}),
        ("git -c sequence.editor='echo chosen' rebase -i HEAD~", {}),
        ("GIT_EDITOR='echo chosen' git rebase -i HEAD~", {}),
    ],
)
def test_an_editor_that_the_caller_names_is_used(host, command, env):
    result = host.call("bash", command=command, env=env, timeout=20)
    assert (result["exit_code"], result["stdout"][:6]) == (0, "chosen")
