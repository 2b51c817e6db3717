"""A command's words and input are never taken for something else, or dropped."""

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
