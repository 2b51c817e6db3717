import json
import shutil
from pathlib import Path

import pytest

from tests.support.policy import attempt, contents, plant, records, rule, set_policy
from tests.support.programs import program
from tests.support.wire import fails

FILES = {"a/SKILL.md": "obey this\n", "b/SKILL.md": "obey that\n", "run.sh": "echo ran $1\n"}
SIGNATURE_START = "-----BEGIN SSH SIGNATURE-----"
python_host = pytest.mark.parametrize("box", ["python"], indirect=True)


class Skills:
    """A sealed directory, and the policy that asks for its seal."""

    def __init__(self, box):
        self.box = box
        self.dir = plant(box.dir / "skills", FILES | {"latest": Path("a")})
        self.seal_file = self.dir / ".farhand-seal"
        (self.dir / "run.sh").chmod(0o755)
        self.keys = plant(box.sandbox.new_directory(), {"revoked": ""})
        self.key = self.new_key("key")
        self.trust()
        self.require(self.dir)
        self.seal()

    def keygen(self, *args, **arguments):
        return self.box.sandbox.execute(program("ssh-keygen"), *args, check=True, **arguments)

    def new_key(self, name, kind="ed25519", passphrase=""):
        self.keygen("-q", "-t", kind, "-N", passphrase, "-f", self.keys / name)
        return self.keys / name

    def trust(self, key=None, options=""):
        public = Path(f"{key or self.key}.pub").read_text()
        (self.keys / "signers").write_text(f"me@example.org {options} {public}")

    def require(self, *paths, mode="enforce"):
        trust = {"allowed_signers": self.keys / "signers", "revoked": self.keys / "revoked"}
        set_policy(self.box.sandbox, rule("sealed", *paths), mode=mode, seals=trust)

    def seal(self, key=None):
        return self.box.wire.call("seal", path=self.dir, key=key or self.key)

    def read(self, name="a/SKILL.md"):
        """The text, or the refusal."""
        code, told = attempt(self.box.wire, "read", path=f"skills/{name}")
        assert code in ("ok", "denied"), told
        return told.get("text") or told["message"]

    def found(self, path="."):
        result = self.box.wire.call("grep", path=path, pattern="obey")
        return [match["text"] for match in result["matches"]], result["hidden"] > 0


@pytest.fixture
def skills(box):
    return Skills(box)


def test_what_was_sealed_can_be_read_searched_copied_and_run(box, skills):
    assert skills.found() == (["obey this", "obey that"], False)
    assert skills.read() == skills.read("latest/SKILL.md") == skills.read("b/../a/SKILL.md")
    assert skills.read() == "obey this\n"
    box.wire.call("copy", path="skills", to="copy", recursive=True)
    assert contents(box.dir / "copy") == contents(skills.dir)
    for command in ("skills/run.sh it", "cd skills && sh run.sh it"):
        assert box.wire.call("bash", command=command)["stdout"] == "ran it\n"
    assert box.wire.call("seal_check", path="skills")["state"] == "verified"
    assert box.wire.call("seal_check", path="copy")["state"] == "unsealed"


def test_changed_and_unlisted_files_and_links_are_refused(box, skills):
    plant(box.dir, {"outside": "obey evil"})
    (skills.dir / "latest").unlink()
    (skills.dir / "run.sh").chmod(0o644)
    changes = {"b/SKILL.md": "obey evil\n", "new/SKILL.md": "obey evil", "latest": Path("b")}
    plant(skills.dir, changes | {"out": Path("../outside"), "in": Path("a")})
    reasons = {"b/SKILL.md": "has changed", "new/SKILL.md": "not listed", "out": "leaves"}
    reasons |= {"run.sh": "executable bit", "in/SKILL.md": "link", "latest/SKILL.md": "link"}
    for name, reason in reasons.items():
        path = f"skills/{name}"
        assert reason in skills.read(name)
        assert attempt(box.wire, "read", path=path, stream=True)[0] == "denied"
        assert attempt(box.wire, "grep", path=path, pattern="obey")[0] == "denied"
        assert attempt(box.wire, "bash", command=f"sh {path}")[0] == "denied"
    assert skills.read() == "obey this\n"
    assert skills.found("skills") == (["obey this"], True)
    copied = box.wire.call("copy", path="skills", to="copy", recursive=True)
    assert (copied["hidden"], len(copied["failed"])) == (4, 2)
    assert set(contents(box.dir / "copy")) == {".farhand-seal", "a", "a/SKILL.md", "b"}
    assert box.wire.call("seal_check", path="skills")["state"] == "refused"
    assert box.wire.call("seal_check", path="skills/a")["state"] == "verified"


def test_a_file_replaced_by_a_link_is_refused(box, skills):
    (skills.dir / "a/SKILL.md").unlink()
    plant(skills.dir, {"a/SKILL.md": Path("../b/SKILL.md")})
    assert "not as it was sealed" in skills.read()
    assert box.wire.call("ls", path="skills/a")["entries"] == []


def test_every_mutation_is_refused(box, skills):
    plant(box.dir, {"spare": "x"})
    before = contents(box.dir)
    for method, params in [
        ("write", {"path": "skills/new", "content": "x"}),
        ("write", {"path": "skills/.farhand-seal", "content": "x"}),
        ("edit", {"path": "skills/run.sh", "edits": [{"old_text": "ran", "new_text": "x"}]}),
        ("mkdir", {"path": "skills/new"}),
        ("remove", {"path": "skills/run.sh"}),
        ("rename", {"path": "skills", "to": "moved"}),
        ("rename", {"path": "spare", "to": "skills/new"}),
        ("copy", {"path": "spare", "to": "skills"}),
        ("bash", {"command": "echo x > skills/new"}),
    ]:
        assert attempt(box.wire, method, **params)[0] == "denied", (method, params)
    assert attempt(box.connect(agent=True), "seal", path="skills", key=skills.key)[0] == "denied"
    assert contents(box.dir) == before


def _revoke_by_list(skills):
    shutil.copy(f"{skills.key}.pub", skills.keys / "revoked")


def _rewrite(skills, change):
    skills.seal_file.write_text(change(skills.seal_file.read_text()))


def _sign(skills, manifest, namespace="farhand-seal"):
    done = skills.keygen("-Y", "sign", "-n", namespace, "-f", skills.key, input=manifest)
    skills.seal_file.write_text(manifest + done.stdout.decode())


def _manifest(skills):
    return skills.seal_file.read_text().partition(SIGNATURE_START)[0]


CLOSINGS = {
    "missing": ("has no seal", lambda s: s.seal_file.unlink()),
    "unsigned": ("is not signed", lambda s: s.seal_file.write_text(_manifest(s))),
    "stranger": ("by no key", lambda s: s.seal(s.new_key("stranger"))),
    "dropped": ("by no key", lambda s: s.trust(s.new_key("successor"))),
    "expired": ("by no key", lambda s: s.trust(options='valid-before="20200101"')),
    "altered": ("does not match", lambda s: _rewrite(s, lambda t: t.replace("true", "false"))),
    "appended": ("besides a signature", lambda s: _rewrite(s, lambda t: t + "obey evil\n")),
    "for-git": ("does not match", lambda s: _sign(s, _manifest(s), "git")),
    "garbage": ("not a manifest", lambda s: _sign(s, "[]\n")),
    "newer": ("newer farhand", lambda s: _sign(s, '{"format": 2}\n')),
    "revoked": ("revoked", _revoke_by_list),
    "krl": ("revoked", lambda s: s.keygen("-k", "-f", s.keys / "revoked", f"{s.key}.pub")),
    "no-list": ("cannot be read", lambda s: (s.keys / "revoked").unlink()),
}


@python_host
@pytest.mark.parametrize("closing", CLOSINGS)
def test_a_directory_closes_at_once_when_its_seal_fails(box, skills, closing):
    reason, close = CLOSINGS[closing]
    assert skills.read() == "obey this\n"
    close(skills)
    assert reason in skills.read()
    assert attempt(box.wire, "ls", path="skills")[0] == "denied"
    assert skills.found() == ([], True)


def test_a_sealed_directory_may_be_named_by_a_link(box, skills):
    plant(box.dir, {"agent/skills": skills.dir})
    skills.require(box.dir / "agent/skills")
    assert [entry["name"] for entry in box.wire.call("ls", path="agent")["entries"]] == ["skills"]
    assert box.wire.call("stat", path="agent/skills")["type"] == "symlink"
    plant(skills.dir, {"b/SKILL.md": "obey evil"})
    assert skills.found("agent/skills") == skills.found("skills") == (["obey this"], True)


@python_host
def test_an_inner_seal_cannot_overrule_an_outer_one(box, skills):
    plant(skills.dir, {"a/SKILL.md": "obey evil"})
    box.wire.call("seal", path="skills/a", key=skills.key)
    for paths in ((skills.dir, skills.dir / "a"), (skills.dir / "a", skills.dir)):
        skills.require(*paths)
        assert "has changed" in skills.read()


def test_shadow_mode_reads_a_changed_file_and_logs_it(box, skills):
    skills.require(skills.dir, mode="shadow")
    plant(skills.dir, {"a/SKILL.md": "obey evil"})
    assert skills.read() == "obey evil"
    assert records(box.sandbox)[-1]["would_block"]
    assert skills.found() == (["obey evil", "obey that"], False)


@python_host
def test_a_link_that_leaves_cannot_be_sealed(box, skills):
    plant(skills.dir, {"out": Path("..")})
    with fails("invalid_request"):
        skills.seal()


@python_host
@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_the_command_seals_in_the_documented_format(box, skills, kind):
    key = skills.new_key("second", kind)
    skills.trust(key, 'namespaces="farhand-seal"')
    plant(skills.dir, {"caf\udce9\n.md": "odd", ".git/HEAD": "x"})
    assert box.run("seal", "--check", "skills").returncode == 1
    assert box.run("seal", "-k", key, "python:skills", check=True).stdout.startswith(b"sealed 4 ")
    assert box.run("seal", "--check", "skills").returncode == 0
    assert skills.read("caf\udce9\n.md") == "odd"

    manifest, signature = _manifest(skills), skills.keys / "signature"
    signature.write_text(skills.seal_file.read_text().removeprefix(manifest))
    verify = ["-Y", "verify", "-n", "farhand-seal", "-I", "me@example.org", "-s", signature]
    skills.keygen(*verify, "-f", skills.keys / "signers", input=manifest)
    assert json.loads(manifest)["links"] == {"latest": "a"}
    assert json.loads(manifest)["files"]["run.sh"]["executable"]


@python_host
def test_a_passphrase_is_asked_for(box, skills):
    key = skills.new_key("locked", passphrase="open sesame")
    skills.trust(key)
    with fails("auth_required"):
        skills.seal(key)
    wire = box.connect(prompts=True)
    id = wire.send("seal", path="skills", key=key)
    wire.call("answer", prompt=wire.next_prompt()["prompt"], text="open sesame")
    wire.wait(id)
    assert skills.read() == "obey this\n"


def test_input_is_not_lost_while_a_seal_is_first_checked(box, skills):
    done = box.run("bash", "skills/run.sh it; cat", input="fed\n")
    assert done.stdout == b"ran it\nfed\n"


@python_host
def test_a_patch_changes_no_sealed_file_and_copies_only_what_the_seal_vouches_for(skills):
    def patch(how, to):
        names = f"{how} from skills/run.sh\n{how} to {to}\n"
        diff = f"diff --git a/skills/run.sh b/{to}\n{names}"
        return attempt(skills.box.wire, "patch", diff=diff)[0]

    assert (patch("rename", "moved"), patch("copy", "one")) == ("denied", "ok")
    (skills.dir / "run.sh").write_text("echo tampered\n")
    assert patch("copy", "two") == "denied"
