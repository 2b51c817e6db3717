import os

import pytest

from tests.worker.search.hosts import Host, make_large, plant


def both(host, root):
    """The `.x` files that find and grep see."""
    return host.paths(root, "*.x"), host.files(root, "^needle")


def needles(*names):
    return dict.fromkeys(names, "needle")


def test_gitignore_outside_a_repository_counts_for_neither(host, tmp_path):
    plant(tmp_path, {"d/.gitignore": "a.x", **needles("d/a.x", "d/b.x")})
    assert both(host, tmp_path) == (["d/a.x", "d/b.x"],) * 2


def test_git_rules_stop_at_a_nested_repository_and_others_do_not(host, tmp_path):
    plant(tmp_path, {".git/": "", ".gitignore": "a.x", ".ignore": "b.x", "n/.git/": ""})
    plant(tmp_path, needles("a.x", "n/a.x", "n/b.x"))
    assert both(host, tmp_path) == (["n/a.x"], ["n/a.x"])


def test_rules_from_above_keep_their_anchor(host, tmp_path):
    plant(tmp_path, {".git/": "", ".gitignore": "/src/a.x\n/b.x\n/src/d/c.x"})
    plant(tmp_path / "src", needles("a.x", "b.x", "d/a.x", "d/c.x"))
    assert both(host, tmp_path / "src") == (["b.x", "d/a.x"],) * 2


def test_rgignore_ranks_first_for_both(host, tmp_path):
    plant(tmp_path, {".ignore": "*.x", ".fdignore": "!a.x", ".rgignore": "!b.x"})
    assert both(host, plant(tmp_path, needles("a.x", "b.x", "c.x"))) == (["b.x"],) * 2


def test_a_worktree_obeys_its_repositorys_exclude_file(host, tmp_path):
    git = {"info/exclude": "a.x", "worktrees/w/commondir": "../..\n"}
    plant(tmp_path / "main/.git", git)
    pointer = f"gitdir: {tmp_path}/main/.git/worktrees/w\n"
    plant(tmp_path / "w", {".git": pointer, **needles("a.x", "b.x")})
    assert both(host, tmp_path / "w") == (["b.x"],) * 2


@pytest.mark.parametrize(
    "personal",
    [
        {".config/git/ignore": "/a.x"},
        {".gitconfig": '[core]\n\texcludesFile = "~/my rules"\n', "my rules": "/a.x"},
    ],
)
def test_gits_personal_rules_apply_in_a_repository(host, tmp_path, personal):
    host = Host(plant(tmp_path / "home", personal), host.machine.system, **host.programs)
    plant(tmp_path / "t", {"r/.git/": "", **needles("a.x", "r/a.x", "r/d/a.x")})
    assert both(host, tmp_path / "t") == (["a.x", "r/d/a.x"],) * 2


@pytest.mark.parametrize(
    ("start", "newline", "encoding"),
    [
        ("", "\r\n", "utf-8"),
        ("\ufeff", "\n", "utf-8"),
        ("\ufeff", "\r\n", "utf-16-le"),
        ("\ufeff", "\n", "utf-16-be"),
        ("# café\n", "\n", "latin-1"),
    ],
)
@pytest.mark.parametrize("rules", [["!a.x", "b.x"], ["b.x", "!a.x"]])
def test_ignore_files_as_people_save_them(host, tmp_path, start, newline, encoding, rules):
    saved = (start + newline.join(rules)).encode(encoding)
    plant(tmp_path, {".git/": "", ".gitignore": "a.x", "d/.gitignore": saved})
    plant(tmp_path, needles("c.x", "d/a.x", "d/b.x", "d/c.x"))
    assert both(host, tmp_path) == (["c.x", "d/a.x", "d/c.x"],) * 2


def test_escapes_and_lines_that_make_no_sense(host, tmp_path):
    rules = "#c.x\n\\#a.x\n\\!b.x  \n[\n{d.x\n[[:digit:]].x\n\\\n!\n/\n"
    plant(tmp_path, {".git/": "", "d/.gitignore": rules})
    plant(tmp_path / "d", needles("#a.x", "!b.x", "#c.x", "{d.x", "1.x"))
    assert both(host, tmp_path) == (["d/#c.x"],) * 2


def test_an_ignored_directory_is_searched_when_named(host, tmp_path):
    plant(tmp_path, {".git/": "", ".gitignore": "out/", **needles("out/a.x")})
    assert both(host, tmp_path) == ([], [])
    assert both(host, tmp_path / "out") == (["a.x"],) * 2


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    "rules",
    [
        {"v/.gitignore": "*"},
        {"v/lib/.gitignore": "*\n!.gitignore"},
        {".gitignore": "v/\nbuild/"},
        {".gitignore": "v/lib/*"},
        {".ignore": "v/**"},
        {".git/info/exclude": "v\n*.x"},
    ],
)
def test_rules_that_ignore_a_named_directory_whole_are_set_aside(host, tmp_path, rules, large):
    plant(tmp_path, {".git/": "", **rules})
    named = plant(tmp_path / "v/lib", needles("a.x", "build/b.x", "own/c.x"))
    plant(make_large(named) if large else named, {"own/.gitignore": "c.x"})
    assert both(host, named) == (["a.x", "build/b.x"],) * 2
    assert both(host, tmp_path) == ([], [])


def test_rules_that_list_what_to_keep_still_apply(host, tmp_path):
    plant(tmp_path, {".git/": "", ".gitignore": "/*\n!/src", **needles("a.x", "src/b.x")})
    assert both(host, tmp_path) == (["src/b.x"],) * 2


@pytest.mark.parametrize(
    "place", [".gitignore", "t/.ignore", "t/z/.gitignore", "t/z/.git/info/exclude"]
)
def test_a_fifo_in_place_of_an_ignore_file_has_no_rules(host, tmp_path, place):
    plant(tmp_path, {".git/": "", "t/z/.git/info/": "", **needles("t/z/a.x")})
    os.mkfifo(tmp_path / place)
    root = make_large(tmp_path / "t")
    assert host.paths(root, "*.x", timeout=30) == ["z/a.x"]
    assert host.files(root, "needle", timeout=30) == ["z/a.x"]
    assert host.files(root, "absent", timeout=30) == []


def test_a_file_that_rg_wrongly_ignores_is_found(host, tmp_path):
    plant(tmp_path, {".git/": "", ".gitignore": "a.x", "d/.gitignore": "\ufeff!a.x"})
    assert both(host, make_large(plant(tmp_path, needles("d/a.x")))) == (["d/a.x"],) * 2
    assert both(host, plant(tmp_path, needles("b.x"))) == (["b.x", "d/a.x"],) * 2
