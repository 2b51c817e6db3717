"""One command on several hosts."""

import json

import pytest

from tests.support.wire import fails

WEB = ["web1", "web2", "web3"]


@pytest.fixture(scope="module")
def fleet(shared_sandbox):
    """A host of each remote kind, and one that refuses connections."""
    kinds = [{}, {"transport": "ssh"}, {"busybox": True}]
    hosts = {n: shared_sandbox.add_host(n, **kind) for n, kind in zip(WEB, kinds, strict=True)}
    for name, host in hosts.items():
        (host.home / "name").write_text(f"{name}\n")
    shared_sandbox.add_host("down", sshd=hosts["web1"].sshd, delay=0).relay.refuse()
    return hosts


@pytest.fixture
def run(shared_sandbox, fleet):
    return shared_sandbox.run


def rows(output):
    return sorted(output.decode().splitlines())


def test_each_line_is_whole_and_labelled(run):
    command = "printf 'I am '; sleep 0.05; cat name; printf oops >&2"
    done = run("bash", "-H", "web*,web1", command, check=True)
    assert rows(done.stdout) == [f"{name}: I am {name}" for name in WEB]
    assert rows(done.stderr) == [f"{name}: oops" for name in WEB]


def test_a_flood_keeps_each_hosts_order(run):
    lines = run("bash", "-H", "web?,local", "seq 30000", check=True).stdout.decode().splitlines()
    for name in [*WEB, "local"]:
        own = [line.split()[1] for line in lines if line.startswith(f"{name}:")]
        assert own == [str(number) for number in range(1, 30001)]


def test_the_summary_and_status_say_which_failed(run):
    done = run("bash", "-H", "web*", "grep -q web2 name && exit 3; true")
    assert done.returncode == 1
    assert b"1 of 3 hosts failed: web2 (exit 3)" in done.stderr
    done = run("read", "-H", "web1,down", "name")
    assert (done.returncode, done.stdout) == (255, b"web1: web1\n")
    assert b"1 of 2 hosts failed: down (unreachable)" in done.stderr


def test_json_is_one_record_for_each_host(run):
    done = run("bash", "--json", "-H", "web*,down", "cat name")
    records = [json.loads(line) for line in done.stdout.splitlines()]
    outcomes = sorted((r["host"], r.get("stdout") or r["error"]["code"]) for r in records)
    assert outcomes == [("down", "unreachable"), *((name, f"{name}\n") for name in WEB)]


def test_a_silent_host_delays_no_other(shared_sandbox, fleet):
    relay = shared_sandbox.add_host("mute", sshd=fleet["web1"].sshd, delay=0).relay
    relay.silence()
    process = shared_sandbox.popen("read", "--connect-timeout", "600", "mute,web*:name")
    lines = b"".join(process.stdout.readline() for _ in WEB)
    assert rows(lines) == [f"{name}: {name}" for name in WEB]
    assert process.poll() is None
    relay.refuse()
    relay.cut()
    assert process.wait(30) == 255
    assert b"1 of 4 hosts failed: mute (unreachable)" in process.stderr.read()


def test_a_timeout_is_for_each_host(run):
    run("bash", "-H", "web1,web2", "true", check=True)
    done = run("bash", "--timeout", "1.5", "-H", "web1,web2", "grep web1 name || sleep 300")
    assert (done.returncode, done.stdout) == (255, b"web1: web1\n")
    assert b"1 of 2 hosts failed: web2 (timeout)" in done.stderr


def test_every_tool_runs_on_many(run, fleet):
    run("write", "web*:notes/a", input="one\n", check=True)
    run("edit", "web*:notes/a", "--old", "one", "--new", "two", check=True)
    assert {(host.home / "notes/a").read_text() for host in fleet.values()} == {"two\n"}
    for command in ("ls",), ("find", "a"), ("grep", "two"):
        found = rows(run(*command, "web*:notes", check=True).stdout)
        assert [row.partition(":")[0] for row in found] == WEB
    assert run("grep", "web2", "web*:name").returncode == 0
    assert run("grep", "nobody", "web*:name").returncode == 1
    done = run("bash", "--stdin", "-H", "web*", "cat", input="fed\n")
    assert rows(done.stdout) == [f"{name}: fed" for name in WEB]


def test_a_copy_goes_to_all_that_answer(shared_sandbox, run, fleet):
    (shared_sandbox.home / "conf").write_text("setting\n")
    done = run("cp", "conf", "web*,down:")
    assert (done.returncode, b"1 of 4 hosts failed: down" in done.stderr) == (255, True)
    assert {(host.home / "conf").read_text() for host in fleet.values()} == {"setting\n"}
    records = map(json.loads, run("cp", "--json", "conf", "web*:", check=True).stdout.splitlines())
    assert sorted(record["to_host"] for record in records) == WEB


def test_a_job_has_one_name_on_all(run):
    started = rows(run("job", "start", "-H", "web*", "cat name; sleep 300", check=True).stdout)
    (job,) = {row.split()[1] for row in started}
    run("job", "kill", f"web*:{job}", check=True)
    done = run("job", "wait", f"web*:{job}")
    assert (done.returncode, b"3 of 3 hosts failed" in done.stderr) == (1, True)
    run("job", "logs", f"web*:{job}", check=True)
    run("job", "rm", f"web*:{job}", check=True)


@pytest.mark.parametrize(
    ("hosts", "method", "code"),
    [
        ("web1,db*", "bash", "not_found"),
        ("web1,-oProxyCommand=x", "bash", "invalid_request"),
        (",", "bash", "invalid_request"),
        ("web1", "shutdown", "invalid_request"),
        ("web1", "each", "invalid_request"),
    ],
)
def test_a_bad_list_or_method_runs_nothing(shared_sandbox, fleet, hosts, method, code):
    params = {"command": "touch ran"} if method == "bash" else {}
    with fails(code):
        shared_sandbox.connect().call("each", hosts=hosts, method=method, params=params)
    assert not (fleet["web1"].home / "ran").exists()
