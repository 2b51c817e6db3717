"""The notices that tell a model what it did not get."""

import pytest

pytestmark = pytest.mark.parametrize("remote", ["local"], indirect=True)


def display(remote, method, **params):
    return remote.wire.call(method, render=True, **params)["display"]


def test_a_name_with_a_line_break_stays_on_one_row(remote):
    (remote.dir / "a\nb").write_text("text\n")
    assert display(remote, "ls").startswith('"a\\nb"\n\n[')
    assert display(remote, "find", pattern="a*").startswith('"a\\nb"\n\n[')
    assert display(remote, "grep", pattern="text").startswith('"a\\nb":1: text\n\n[')


def test_nothing_is_said_in_words(remote):
    assert display(remote, "ls").endswith(". No entries]")
    assert display(remote, "grep", pattern="x").endswith(". No matches]")
    assert display(remote, "bash", command="true") == "(no output)\n\n[local. Exit code 0]"
    (remote.dir / "empty").touch()
    assert display(remote, "read", path="empty").endswith(". Empty file]")


def test_the_command_offered_for_a_long_line_works(remote):
    (remote.dir / "it's").write_text(f"short\n{'x' * 60_000}\nlast\n")
    notice = display(remote, "read", path="it's", offset=2)
    command, _, rest = notice.partition("Use bash: ")[2].partition(". Use ")
    assert remote.wire.call("bash", command=command)["stdout"] == "x" * 51_200
    assert rest == "offset=3 to continue]"


def test_streams_and_signals_are_told_apart(remote):
    shown = display(remote, "bash", command="echo bad >&2; kill -9 $$")
    assert shown == "[stderr]\nbad\n\n[local. Exit code 137 (signal 9)]"


def test_a_loose_match_is_admitted(remote):
    (remote.dir / "quote").write_text("it\u2019s\n")
    edits = [{"old_text": "it's", "new_text": "it is"}]
    assert "Edit 0 matched only with" in display(remote, "edit", path="quote", edits=edits)


def test_a_long_log_points_to_its_rest(remote):
    job = remote.wire.call("job_start", command="seq 100000")["job"]
    remote.wire.call("job_wait", job=job)
    assert display(remote, "job_logs", job=job).endswith("for the rest]")
    assert display(remote, "job_logs", job=job, offset=-7).endswith("for later output]")
    remote.wire.call("job_remove", job=job)
