"""Typing on a job's terminal and reading it, through real programs."""

import shlex
import sys

import pytest

from farhand.client import Client
from tests.support.jobs import job_directory, until_exists
from tests.support.programs import program
from tests.support.waiting import wait_until
from tests.support.wire import fails

on_one_host = pytest.mark.parametrize("remote", ["asyncssh"], indirect=True)
PYTHON = shlex.quote(sys.executable)


class Job:
    def __init__(self, remote, command, pattern, **params):
        self.wire = remote.wire
        env = {"LANG": "C.UTF-8"}
        self.started = self.wire.call(
            "job_start", command=command, tty=True, pattern=pattern, env=env, **params
        )
        assert self.started["ended_by"] == "pattern", self.started
        self.name = self.started["job"]

    def send(self, text=None, **params):
        return self.wire.call("job_send", job=self.name, text=text, **params)

    def screen(self):
        return self.wire.call("job_screen", job=self.name)

    def shows(self, text):
        return wait_until(lambda: text in (shown := self.screen()["text"]) and shown)


@pytest.mark.parametrize("remote", ["local", "asyncssh", "ssh"], indirect=True)
def test_a_python_repl(remote):
    repl = Job(remote, f"{PYTHON} -q", ">>> $")
    answer = repl.send("6 * 7", pattern=">>> $")
    assert (answer["text"], answer["ended_by"]) == (">>> 6 * 7\n42\n>>> ", "pattern")
    ended = repl.send("raise SystemExit(3)", quiet=30)
    assert (ended["ended_by"], ended["state"], ended["exit_code"]) == ("exit", "exited", 3)
    with fails("not_found") as refusal:
        repl.send("1")
    assert "nothing was typed" in refusal.message
    assert repl.screen()["text"] == ">>> 6 * 7\n42\n>>> raise SystemExit(3)"


@on_one_host
@pytest.mark.parametrize("python", ["python3.11", "python-newest"])
def test_a_send_says_what_ended_its_wait(remote, python):
    repl = Job(remote, f"{program(python)} -q", ">>> $")
    assert repl.send("import time", quiet=0.05)["ended_by"] == "quiet"
    repl.shows("import time\n>>>")
    # The echo of what was typed holds the pattern too, over more than one row.
    code = f"time.sleep(600); print('done')  # {'x' * 200}"
    slow = repl.send(code, pattern="done", timeout=0.7, render=True)
    assert (slow["ended_by"], slow["text"].replace("\\\n", "")) == ("deadline", f">>> {code}\n")
    assert "still running" in slow["display"]
    assert repl.send(key_names=["C-c"], pattern="^KeyboardInterrupt")["ended_by"] == "pattern"


@on_one_host
def test_output_between_two_sends_is_announced_and_can_be_had(remote):
    command = f"echo ready; {until_exists('go')}; echo later; cat"
    job = Job(remote, command, "ready")
    (remote.dir / "go").touch()
    job.shows("later")
    assert job.send(pattern="later")["text"] == "later\n"
    assert job.send("one", pattern="one")["unread"] == 0
    other = Job(remote, command.replace("go", "again"), "ready")
    (remote.dir / "again").touch()
    other.shows("later")
    answer = other.send("three", pattern="three")
    assert (answer["text"], answer["unread"]) == ("three\nthree\n", len("later\r\n"))


@on_one_host
def test_an_answer_that_resembles_what_was_typed_is_not_taken_for_its_echo(remote):
    job = Job(remote, "read -sn1 -p 'Sure? '; echo ready; stty -echo; echo silent; cat", "Sure")
    assert job.send("y", enter=False, pattern="ready")["ended_by"] == "pattern"
    job.shows("silent")
    assert job.send("again", pattern="again")["ended_by"] == "pattern"


def test_the_library(remote_sandbox):
    options = {"socket_path": remote_sandbox.socket, "env": remote_sandbox.environment()}
    remote_sandbox.start_daemon()
    with Client("local", **options) as client:
        assert client.bash("test -t 0 && echo yes", tty=True)["stdout"] == "yes\r\n"
        job = client.job_start("stty size; cat", tty=True, size=(5, 30))["job"]
        assert client.job_wait(job, pattern="30")["matched"] == "5 30"
        assert client.job_send(job, "a", keys=["b"], pattern="a")["ended_by"] == "pattern"
        assert client.job_screen(job)["text"].startswith("5 30\na\n")
        assert client.job_kill(job)["exit_code"] == 143


@on_one_host
def test_pdb(remote):
    (remote.dir / "sum.py").write_text("total = 40\ntotal += 2\nprint(total)\n")
    pdb = Job(remote, f"{PYTHON} -m pdb sum.py", prompt := r"\(Pdb\) $")
    assert "-> total += 2" in pdb.send("next", pattern=prompt)["text"]
    assert pdb.send("p total", pattern=prompt)["text"] == "(Pdb) p total\n40\n(Pdb) "


@on_one_host
def test_vim_with_wide_characters(remote):
    vim = Job(remote, f"{program('vim.basic')} -u NONE -N -i NONE -n notes", "notes", size=(10, 40))
    answer = vim.send(
        "i日本語 e\u0301\nsecond", enter=False, key_names=["Escape"], pattern="second"
    )
    assert answer["full_screen"]
    vim.shows("日本語 é\nsecond\n~")
    vim.send(key_names=["Up", "0", "x"], quiet=0.05)
    wait_until(lambda: vim.screen()["text"].startswith("本語 é\nsecond\n"))
    assert (vim.screen()["cursor"], vim.screen()["size"]) == ([1, 1], [10, 40])
    assert vim.send(":wq", quiet=30)["exit_code"] == 0
    assert (remote.dir / "notes").read_text() == "本語 e\u0301\nsecond\n"


@on_one_host
def test_less_and_top(remote):
    less = Job(remote, f"seq 1000 | {program('less')}", "^9$", size=(10, 40))
    less.send(key_names=["Down", "Down"], pattern="11")
    assert less.shows("11").split("\n") == [*map(str, range(3, 12)), ":"]
    top = Job(remote, program("top"), "PID")
    assert top.shows("COMMAND").startswith("top - ")
    assert [job.send("q", enter=False, quiet=30)["exit_code"] for job in (less, top)] == [0, 0]


@on_one_host
def test_a_password_is_kept_nowhere(remote):
    code = "import getpass; print(len(getpass.getpass()))"
    job = Job(remote, f"{PYTHON} -c '{code}'; sleep 600", "Password:")
    waiting = remote.wire.send("job_send", job=job.name, text="tr0ub4dor", pattern="never")
    job.shows("9")
    status = remote.wire.call("status")
    assert "job_send" in str(status)
    remote.wire.call("cancel", id=waiting)
    with fails("outcome_unknown"):
        remote.wire.wait(waiting)
    record = remote.sandbox.run("log", check=True).stdout
    assert b"job_send" in record
    stored = [*job_directory(remote.home, job.name).iterdir(), *remote.sandbox.state_dir.rglob("*")]
    kept = [path.read_bytes() for path in stored if path.is_file()]
    assert [data for data in (*kept, record, str(status).encode()) if b"tr0ub4dor" in data] == []


@on_one_host
def test_the_screen_outlasts_more_output_than_is_kept(remote):
    (remote.dir / "count.py").write_text(
        "import sys\n"
        "print('\\x1b[?1049h\\x1b[2J\\x1b[HHEADING', end='')\n"
        "for n in range(200_001): print(f'\\x1b[5;1Hcount {n}', end='')\n"
        "sys.stdout.flush(); input()\n"
    )
    job = Job(remote, f"echo ready; {PYTHON} count.py", "ready")
    remote.wire.call("job_wait", job=job.name, pattern="count 200000")
    assert job.screen()["text"] == "HEADING\n\n\n\ncount 200000"


@on_one_host
def test_a_flood_returns_its_latest_lines(remote):
    job = Job(remote, "echo ready; read; seq 500000; sleep 600", "ready")
    answer = job.send("", pattern="^500000$", timeout=60)
    assert answer["truncated"] and answer["text"].endswith("\n499999\n500000\n")
    assert job.screen()["text"].split("\n") == list(map(str, range(499962, 500001)))


@on_one_host
def test_a_program_that_asks_where_the_cursor_is_gets_an_answer(remote):
    Job(remote, r"printf '\033[6n'; read -sd R; echo answered", "answered")


@on_one_host
def test_editors_and_pagers_are_left_alone(remote):
    job = Job(remote, 'echo "[$EDITOR$PAGER$GIT_EDITOR] $TERM"', "xterm")
    assert job.started["matched"] == "[] xterm-256color"


@on_one_host
def test_kill_ends_a_shell_with_what_it_runs(remote):
    shell = Job(remote, "PS1='$ ' bash --norc", r"\$ $", job="n" * 64)  # too long for a socket
    shell.send("sh -c 'trap \"\" TERM HUP; echo $((1 + 1)); exec sleep 6001'", pattern="^2")
    assert remote.wire.call("job_kill", job=shell.name)["state"] == "exited"
    wait_until(lambda: "sleep 6001" not in str(remote.sandbox.processes()))


@on_one_host
def test_what_cannot_be_typed_is_refused_whole(remote):
    job = Job(remote, "echo ready; cat", "ready")
    with fails("too_large"):
        job.send("x" * 5000)
    with fails("invalid_request"):
        job.send("x", key_names=["Hyper-q"])
    with fails("invalid_request"):
        job.send("x", pattern="(")
    assert job.send("y", pattern="y")["text"] == "y\ny\n"
    plain = remote.wire.call("job_start", command="true")["job"]
    with fails("invalid_request") as refusal:
        remote.wire.call("job_send", job=plain, text="x")
    assert "has no terminal" in refusal.message


@pytest.mark.parametrize("remote", ["busybox"], indirect=True)
@pytest.mark.parametrize("method", ["job_start", "bash"])
def test_a_host_with_only_sh_says_that_it_needs_python(remote, method):
    with fails("invalid_request") as refusal:
        remote.wire.call(method, command="touch ran", tty=True)
    assert "needs Python" in refusal.message
    assert not (remote.dir / "ran").exists()


def test_a_send_whose_answer_is_lost_types_once_on_python_3_8(sandbox):
    host = sandbox.add_host("box", delay=0, python=program("python3.8"))
    wire, typed = sandbox.connect(), host.home / "typed"
    wire.defaults = {"host": "box"}
    wire.call("job_start", job="j", command="echo ready; tee typed", tty=True, pattern="ready")
    host.relay.drop_replies()
    sent = wire.send("job_send", job="j", text="once", pattern="once", timeout=60)
    wait_until(lambda: typed.exists() and typed.read_text())
    host.relay.cut()
    host.relay.restore()
    assert wire.wait(sent)["text"] == "once\nonce\n"
    assert wire.call("job_send", job="j", key_names=["C-d"], quiet=30)["ended_by"] == "exit"
    assert typed.read_text() == "once\n"
