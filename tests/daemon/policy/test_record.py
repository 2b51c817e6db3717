import json
import random
import stat
import time

import pytest

from farhand.daemon.policy.record import COMMAND_CHARACTERS, command_summary
from tests.support.policy import SECRET, attempt, plant, records, rule, set_policy


def log(sandbox, *args):
    lines = sandbox.run("log", "--json", *args, check=True).stdout.splitlines()
    return [json.loads(line)["target"] for line in lines]


def test_each_mutation_command_and_refusal_is_recorded_without_content(box):
    set_policy(box.sandbox, rule("deny", box.dir / "vault"))
    wire, start, began = box.connect(kind="mcp"), len(records(box.sandbox)), time.time()
    edit = {"path": "a", "edits": [{"old_text": SECRET, "new_text": SECRET * 2}]}
    script = {"command": f"cat - a; exit 3\n# {SECRET}", "stdin": SECRET, "env": {"A": SECRET}}
    calls = [
        ("write", {"path": "a", "content": SECRET}, "a", "ok"),
        ("edit", edit, "a", "ok"),
        ("edit", edit, "a", "ambiguous_match"),
        ("bash", script, "cat - a; exit 3 ...", "ok"),
        ("mkdir", {"path": "d"}, "d", "ok"),
        ("copy", {"path": "a", "to": "b"}, "a -> b", "ok"),
        ("rename", {"path": "b", "to": "c"}, "b -> c", "ok"),
        ("remove", {"path": "c"}, "c", "ok"),
        ("job_start", {"command": "true"}, "true", "ok"),
        ("read", {"path": "vault"}, "vault", "denied"),
    ]
    for method, params, _, _ in calls:
        attempt(wire, method, **params)
    wire.call("read", path="a")
    new = records(box.sandbox)[start:]
    assert [(r["method"], r["target"], r["outcome"]) for r in new] == [
        (c[0], *c[2:]) for c in calls
    ]
    assert {(r["client"], r["host"]) for r in new} == {("mcp", box.name)}
    assert all(began - 1 < r["time"] < time.time() + 1 for r in new)
    assert (new[0]["path"], new[3]["exit_code"]) == (str(box.dir / "a"), 3)
    assert SECRET not in str(new) + box.sandbox.daemon_log()
    file = box.sandbox.state_dir / "log/record.jsonl"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]


def entry(target, **fields):
    usual = {"time": time.time(), "client": "cli", "host": "web", "method": "bash", "outcome": "ok"}
    return json.dumps({**usual, "target": target, **fields}) + "\n"


def test_the_log_command_filters_and_survives_damage(sandbox):
    lines = [
        entry("old", time=time.time() - 3 * 86400, client="mcp", host="prod1"),
        entry("agent\x1b[2J\nforged", client="mcp", host="root@prod1", exit_code=2),
        '7\n{"time": 1}\n\n',
        entry("refused", method="read", outcome="denied", rule="rule 1"),
        entry("trial", would_block=["rule 2"], name="bot"),
        '{"time": 17',
    ]
    plant(sandbox.state_dir, {"log/record.jsonl": "".join(lines)})
    sandbox.state_dir.chmod(0o700)
    sandbox.run("bash", "echo new", check=True)
    agent = "agent\x1b[2J\nforged"
    assert log(sandbox) == ["old", agent, "refused", "trial", "echo new"]
    assert log(sandbox, "--client", "mcp", "-H", "prod*", "--since", "1d") == [agent]
    assert log(sandbox, "--since", "yesterday", "--tool", "read") == ["refused"]
    assert log(sandbox, "--outcome", "would-block", "--client", "bot") == ["trial"]
    assert log(sandbox, "--outcome", "ok", "-n", "2") == ["trial", "echo new"]
    shown = sandbox.run("log", check=True).stdout.decode()
    assert (len(shown.splitlines()), "\x1b" in shown) == (5, False)
    assert all(text in shown for text in ("exit 2", "[rule 1]", "[would block: rule 2]"))
    assert b"--since needs" in sandbox.run("log", "--since", "teatime").stderr


def test_following_goes_on_across_a_rotation(sandbox):
    parts = {f"log/record.jsonl.{n}": entry(f"part {n}") for n in range(1, 5)}
    padding = entry("padding", host="other", path="x" * 8000) * 1100
    plant(sandbox.state_dir, parts | {"log/record.jsonl": padding})
    sandbox.state_dir.chmod(0o700)
    wire = sandbox.connect()
    follower = sandbox.popen("log", "--follow", "--json", "-H", "[wl]*")

    def followed(count):
        return [json.loads(follower.stdout.readline())["target"] for _ in range(count)]

    assert followed(4) == ["part 4", "part 3", "part 2", "part 1"]
    for name in "abc":
        wire.call("mkdir", path=name)
    assert followed(3) == ["a", "b", "c"]
    assert log(sandbox, "-H", "[wl]*") == ["part 3", "part 2", "part 1", "a", "b", "c"]
    files = sorted((sandbox.state_dir / "log").iterdir())
    assert (len(files), files[0].stat().st_size < 1000) == (5, True)


@pytest.mark.parametrize(
    "command",
    [
        "PGPASSWORD=@@ psql",
        "export API_TOKEN='x @@'; deploy",
        r'DB_PASS="x\" @@" run',
        r"SECRET=x\ y'z'@@ run",
        "tool --password @@ go",
        "tool --api-key=@@",
        "curl -H 'Authorization: Bearer @@' host",
        'curl -H "X-Api-Key: @@" host',
        "curl -u me:@@ host",
        """curl -d '{"password": "@@"}' host""",
        "curl 'https://host/?access_token=@@'",
        "git clone https://me:x@@@host/repo",
        "mysql -u root -p@@ db",
        "sshpass -p @@ ssh host",
        "docker login -u me -p @@",
        "redis-cli -a @@ ping",
        "echo @@ | sudo -S true",
        "echo me:@@ | chpasswd",
        "psql -c \"alter user me password '@@'\"",
        "aws configure set aws_secret_access_key @@",
        "use ghp_0123456789abcdef@@",
        "x" * (COMMAND_CHARACTERS - 12) + " ghp_@@0123456789abcdef",
    ],
)
def test_obvious_secrets_are_masked(command):
    summary = command_summary(command.replace("@@", "s3cr3t", 1))
    assert "s3c" not in summary
    assert "***" in summary


@pytest.mark.parametrize(
    "command", ["mkdir -p a/b", "grep -rn token src", "ssh -p 22 host", "cat ~/.ssh/key.pub"]
)
def test_ordinary_commands_are_kept_whole(command):
    assert command_summary(command) == command


def test_a_mask_does_not_hide_the_next_command():
    assert command_summary("TOKEN=a;rm -r x") == "TOKEN=***;rm -r x"


def test_a_summary_is_one_bounded_line_whatever_the_command():
    draw = random.Random(7)
    pieces = [*"\"'\\ =:@|-\n\0\udc80é", "key", "token", "://", "mysql", " -p", "echo ", "sudo "]
    for _ in range(300):
        unit = "".join(draw.choices(pieces, k=draw.randint(1, 6)))
        summary = command_summary(unit * draw.choice([1, 200, 100_000]))
        assert len(summary) <= COMMAND_CHARACTERS + len(" ...")
        assert "\n" not in summary
