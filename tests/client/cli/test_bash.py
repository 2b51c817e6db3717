"""A command's words and input are never taken for something else, or dropped."""

import os

import pytest


@pytest.mark.parametrize("words", [("bash", "df", "-h"), ("job", "start", "ls", "--help")])
def test_a_commands_help_option_is_not_taken_for_ours(shared_sandbox, words):
    done = shared_sandbox.run(*words)
    assert (done.returncode != 0, done.stdout) == (True, b"")
    assert b"in quotes or after --" in done.stderr


@pytest.mark.parametrize("words", [("bash", "-H", "local", "-h"), ("job", "start", "--help")])
def test_help_without_a_command_is_ours(shared_sandbox, words):
    assert b"--timeout" in shared_sandbox.run(*words, check=True).stdout


def test_input_for_many_hosts_is_given_to_them_or_refused(shared_sandbox):
    def run(*options):
        return shared_sandbox.run("bash", "-H", "local,", *options, "sh", input="echo ran")

    refused = run()
    assert (refused.returncode, b"--stdin" in refused.stderr) == (255, True)
    assert b"ran" in run("--stdin").stdout
    assert run("-n").returncode == 0
    assert shared_sandbox.run("bash", "-H", "local,", "true", input="").returncode == 0


@pytest.mark.parametrize(
    ("script", "status", "said"),
    [
        ("echo input | START", 2, b"a job gets no input"),
        ("START < hosts", 2, b"a job gets no input"),
        ("echo input | farhand job start -n true", 0, None),
        ("START < /dev/null", 0, None),
        ("while read host; do START || exit; done < hosts", 0, b"left unread"),
        ("cat hosts | while read host; do START || exit; done", 0, b"left unread"),
    ],
)
def test_a_job_does_not_drop_input_without_a_word(shared_sandbox, script, status, said):
    (shared_sandbox.home / "hosts").write_text("one\ntwo\n")
    done = shared_sandbox.execute("sh", "-c", script.replace("START", "farhand job start true"))
    assert (done.returncode, bool(done.stdout)) == (status, not status)
    assert said in done.stderr if said else not done.stderr


def test_a_job_starts_although_its_caller_holds_stdin_open(shared_sandbox):
    reader, writer = os.pipe()
    with open(reader) as silent, open(writer, "w"):
        assert shared_sandbox.popen("job", "start", "true", stdin=silent).wait(30) == 0


@pytest.mark.parametrize("words", [("start", "-f", "true"), ("ls", "--name", "b")])
def test_an_option_of_another_job_action_is_refused(shared_sandbox, words):
    done = shared_sandbox.run("job", *words)
    assert (done.returncode, done.stdout, b"is for `job" in done.stderr) == (2, b"", True)
