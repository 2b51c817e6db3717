"""What goes beyond the seven tools, on the oldest and the newest Python."""

from pathlib import Path

import pytest

from tests.support.connecting import connections, output
from tests.support.copies import MIB, copy, make, noise, picture, temporaries
from tests.support.jobs import finished, start
from tests.support.policy import SECRET, attempt, plant, rule, set_policy
from tests.support.programs import program, python_version
from tests.support.remote import Remote
from tests.support.sshd import make_key
from tests.support.wire import fails


@pytest.fixture(scope="module", params=["python3.8", "python-newest"])
def host(request, shared_sandbox):
    return shared_sandbox.add_host(request.param, python=program(request.param))


@pytest.fixture
def box(shared_sandbox, host):
    set_policy(shared_sandbox)
    with Remote(shared_sandbox, "asyncssh", host) as box:
        yield box
        worker = connections(box.wire, host.name)[0]["worker"]
        assert f"Python {python_version(host.name)}" in worker


def test_jobs(box):
    wire, done = box.wire, finished(box, "echo é; exit 7")
    logs = wire.call("job_logs", job=done)
    assert (logs["text"], logs["exit_code"]) == ("é\n", 7)

    running = start(box, "echo begun; exec sleep 300")
    follow = wire.send("job_logs", job=running, follow=True)
    assert wire.next_data(follow)["data"] == b"begun\n"
    states = {job["job"]: job["state"] for job in wire.call("job_list")["jobs"]}
    assert states == {done: "exited", running: "running"}
    wire.call("job_kill", job=running)
    assert wire.wait(follow)["exit_code"] == 143
    for job in states:
        wire.call("job_remove", job=job)
    assert wire.call("job_list")["jobs"] == []


def test_copies(box):
    files = {"small": b"text\n", "empty": b"", "é/large": noise(9 * MIB)}
    tree = make(box.dir / "tree", files)
    (tree / "small").chmod(0o751)
    (tree / "link").symlink_to("small")
    up, down = box.dir / "up", box.dir / "down"
    for source, destination in (
        (("local", tree), (box.name, up)),
        ((box.name, up), ("local", down)),
    ):
        assert copy(box.wire, source, destination, recursive=True)["failed"] == []
        assert picture(destination[1]) == picture(tree)
    again = copy(box.wire, ("local", f"{tree}/."), (box.name, up), recursive=True)
    assert (again["files"], again["unchanged"], temporaries(box.dir)) == (0, 4, [])


def test_watch(box):
    wire = box.wire
    file, directory = wire.send("watch", path="file"), wire.send("watch", path=".")
    assert wire.next_data(file)["version"] == "absent"
    before = wire.next_data(directory)["version"]
    written = wire.call("write", path="file", content="one")
    assert wire.next_data(file)["version"] == written["version"]
    assert wire.next_data(directory)["version"] != before
    wire.call("cancel", id=file)
    with fails("cancelled"):
        wire.wait(file)


def test_a_policy(box):
    plant(box.dir, {"privé/key": SECRET, "fixed": "hunter", "link": Path("privé")})
    denied, fixed = rule("deny", box.dir / "privé"), rule("read-only", box.dir / "fixed")
    set_policy(box.sandbox, denied, fixed)
    for method, params in [
        ("read", {"path": "privé/key"}),
        ("read", {"path": "link/key"}),
        ("write", {"path": "fixed", "content": ""}),
        ("remove", {"path": box.dir, "recursive": True}),
        ("bash", {"command": "cat link/key"}),
        ("bash", {"command": "cat p*r*i*v*/key"}),
        ("job_start", {"command": "rm fixed"}),
    ]:
        assert attempt(box.wire, method, **params)[0] == "denied", (method, params)
    found = box.wire.call("grep", pattern="hunter")
    assert ([match["path"] for match in found["matches"]], found["hidden"]) == (["fixed"], 1)
    assert output(box.wire, box.name, "echo '[z-a]'; cat fixed") == "[z-a]\nhunter"


def test_seals(box):
    skills = plant(box.dir / "skills", {"kept": "obey\n", "changed": "obey\n", "to": Path("kept")})
    key, signers = box.dir / "key", box.dir / "signers"
    signers.write_text(f"me@example.org {make_key(key)}\n")
    set_policy(box.sandbox, rule("sealed", skills), seals={"allowed_signers": signers})
    wire = box.wire
    with fails("denied"):
        wire.call("read", path="skills/kept")
    assert wire.call("seal", path=skills, key=key)["files"] == 2
    assert wire.call("seal_check", path=skills)["state"] == "verified"

    plant(skills, {"changed": "obey me\n", "unlisted": "obey\n"})
    assert wire.call("read", path="skills/to")["text"] == "obey\n"
    for name in "changed", "unlisted":
        with fails("denied"):
            wire.call("read", path=skills / name)
    found = wire.call("grep", pattern="obey", path=skills)
    assert ([match["path"] for match in found["matches"]], found["hidden"]) == (["kept"], 2)
