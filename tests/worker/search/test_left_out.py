"""An answer says what it left out, and `all` includes it."""

import os

import pytest

from farhand.worker.search import tree_search
from tests.worker.search.hosts import make_large, plant

LOG = b"start\n" + b"\0" * 5000 + b"\nneedle\n"


def left_out(result):
    return {row["reason"]: (row["count"], row["example"]) for row in result.get("left_out", ())}


@pytest.fixture(params=["small", "large"])
def root(request, tmp_path):
    root = plant(tmp_path / "root", {".git/": "", "plain": "hay"})
    return make_large(root) if request.param == "large" else root


def test_ignored_paths(host, root):
    plant(
        root, {".gitignore": ".env\nout/\n*.o", ".env": "needle", "out/.env": "needle", "a.o": ""}
    )
    assert left_out(host.find(root, ".env")) == {"ignored": (2, ".env")}
    assert left_out(host.find(root, "./*.c")) == {}
    assert left_out(host.grep(root, "needle")) == {"ignored": (3, ".env")}
    assert host.paths(root, ".env", all=True) == [".env", "out/.env"]
    assert host.files(root, "needle", all=True) == [".env", "out/.env"]
    assert left_out(host.grep(root, "absent", all=True)) == {}


def test_beside_results_only_a_named_file_is_reported_as_ignored(host, root):
    plant(root, {".gitignore": "/.env\nout/", ".env": "needle", "d/.env": "needle", "out/": ""})
    assert left_out(host.find(root, ".env")) == {"ignored": (1, ".env")}
    assert left_out(host.grep(root, "needle", glob=".env")) == {"ignored": (1, ".env")}
    assert left_out(host.find(root, "*env")) == left_out(host.grep(root, "needle")) == {}


def test_binary_files_count_only_if_they_match(host, root):
    late = b"needle\n" + b"filler\n" * 200_000 + b"\0"
    plant(root, {"a.png": b"\0hay", "app.log": LOG, "late.log": late, "u": "hay".encode("utf-16")})
    assert left_out(host.grep(root, "needle")) == {"binary": (2, "app.log")}
    assert left_out(host.grep(root, "absent")) == {}
    found = host.lines(root, "needle", all=True)
    assert found == [("app.log", 3, "needle"), ("late.log", 1, "needle")]


def test_a_match_on_the_same_line_as_a_run_of_nuls_is_not_missed(host, root):
    plant(root, {"rotated.log": b"\0" * 99 + b"a Needle\n", "other.log": b"\0hay\n"})
    assert left_out(host.grep(root, "Needle")) == {"binary": (1, "rotated.log")}
    assert host.files(root, "needle|pin", all=True, ignore_case=True) == ["rotated.log"]
    assert host.files(root, "Needle", path="rotated.log") == ["rotated.log"]


def test_binary_files_too_large_to_search_are_counted(native_host, root, monkeypatch):
    monkeypatch.setattr(tree_search, "_BINARY_BYTES", len(LOG))
    plant(root, {"a.img": LOG * 2, "b.log": LOG})
    assert left_out(native_host.grep(root, "needle")) == {"binary": (2, "b.log")}
    assert left_out(native_host.grep(root, "absent")) == {"binary": (1, "a.img")}


def test_an_empty_answer_names_a_file_that_may_hold_the_text_in_another_encoding(host, root):
    plant(root, {"menu": "un café\n".encode("latin-1"), "a.png": b"\0caf\xff"})
    for path in ".", "menu":
        (skipped,) = host.grep(root, "café", path=path)["skipped"]
        assert (skipped["path"], "Not UTF-8" in skipped["reason"]) == ("menu", True)
    assert host.grep(root, "thé")["skipped"] == []


def test_links(host, root, tmp_path):
    plant(tmp_path, {"sites/a.conf": "needle"})
    links = {"a.conf": "../sites/a.conf", "current": "../sites", "dangling": "gone"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    assert left_out(host.grep(root, "needle")) == {"link": (2, "a.conf")}
    assert left_out(host.grep(root, "needle", glob="*.c")) == {"link": (1, "current")}
    assert left_out(host.find(root, "current/*")) == {"link": (1, "current")}
    assert host.files(root, "needle", path="current") == ["a.conf"]


def test_binaries_and_outward_links_are_reported_beside_results(host, root, tmp_path):
    plant(tmp_path, {"elsewhere": "", "root/a": "needle", "root/b": LOG})
    (root / "inward").symlink_to("a")
    (root / "outward").symlink_to("../elsewhere")
    result = host.grep(root, "needle")
    assert (result["count"], left_out(result)) == (1, {"binary": (1, "b"), "link": (1, "outward")})


def test_what_the_policy_hides_is_not_reported(host, root, tmp_path):
    plant(root, {".gitignore": "key*", "key": "needle", "keys/a": "needle", "vault.db": LOG})
    plant(tmp_path, {"secret": "needle"})
    os.link(root / "key", root / "key2")
    os.link(root / "vault.db", root / "copy.db")
    (root / "link").symlink_to("../secret")
    denied = [root / "key", root / "keys", root / "vault.db", tmp_path / "secret"]
    rules = [(str(path), "deny", "rule", False) for path in denied]
    for everything in (False, True):
        grepped = host.grep(root, "needle", rules=rules, all=everything)
        found = host.find(root, "key*", rules=rules, all=everything)
        assert [(result["count"], left_out(result)) for result in (grepped, found)] == [(0, {})] * 2
