import os

import pytest

from farhand.protocol.errors import FarhandError
from tests.worker.search.hosts import plant

SOURCES = dict.fromkeys(["a.ts", "B.TS", ".h.ts", "src/b.ts", "src/x/c.js", "pkg/src/d.ts"], "")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.ts", [".h.ts", "B.TS", "a.ts", "pkg/src/d.ts", "src/b.ts"]),
        ("*.TS", ["B.TS"]),
        ("src/*.ts", ["src/b.ts"]),
        ("./*.ts", [".h.ts", "B.TS", "a.ts"]),
        ("**/src/*.ts", ["pkg/src/d.ts", "src/b.ts"]),
        ("src/**", ["src/b.ts", "src/x/", "src/x/c.js"]),
        ("src/**/*.{ts,js}", ["src/b.ts", "src/x/c.js"]),
        ("{a,{c,d}}.?s", ["a.ts", "pkg/src/d.ts", "src/x/c.js"]),
        ("[!a-c].ts", ["pkg/src/d.ts"]),
        ("src", ["pkg/src/", "src/"]),
        ("*/", ["pkg/", "pkg/src/", "src/", "src/x/"]),
        ("ROOT/src/*.ts", ["src/b.ts"]),
        ("/**/c.js", ["src/x/c.js"]),
        ("--help", []),
        ("{src/,}a.ts", ["a.ts"]),
    ],
)
def test_glob_syntax(host, tmp_path, pattern, expected):
    plant(tmp_path, SOURCES)
    assert host.paths(tmp_path, pattern.replace("ROOT", str(tmp_path))) == expected


def test_the_result_names_its_engine_and_base(host, tmp_path):
    result = host.find(plant(tmp_path, SOURCES), "*.js", path="src/")
    assert result["engine"] == "python"
    assert (result["base"], result["paths"]) == (f"{tmp_path}/src", ["x/c.js"])


def test_names_of_any_bytes_come_whole_and_in_byte_order(host, tmp_path):
    names = ["-n", "a\nb", "a b ", "a.x", "a/", "a/z", "a0", "é", "\U0001f600", "\udcff"]
    assert host.paths(plant(tmp_path, dict.fromkeys(names, "")), "*") == names


def test_links_are_listed_but_not_followed_and_git_is_skipped(host, tmp_path):
    plant(tmp_path, {".git/config": "", "d/.git": "gitdir: gone", "d/f": ""})
    (tmp_path / "link").symlink_to("d")
    os.mkfifo(tmp_path / "pipe")
    assert host.paths(tmp_path, "*") == ["d/", "d/f", "link", "pipe"]


@pytest.mark.parametrize(("limit", "count"), [(0, 1), (-3, 1), (2.9, 2), (3, 3), (float("inf"), 3)])
def test_truncation_needs_one_more_result(hosts, tmp_path, limit, count):
    result = hosts["debian"].find(plant(tmp_path, dict.fromkeys("abc", "")), "*", limit=limit)
    assert result["paths"] == list("abc")[:count]
    assert result.get("truncated_by") == ("limit" if count < 3 else None)


def test_the_byte_cap_is_exact_and_a_stream_has_none(native_host, tmp_path):
    names = [f"{number:0199}" for number in range(163)] + ["x" * 168]
    assert len("\n".join(names)) == 32_768
    plant(tmp_path, dict.fromkeys(names, ""))
    assert not native_host.find(tmp_path, "*")["truncated"]
    more = [f"y{number:04}" for number in range(2500)]
    result = native_host.find(plant(tmp_path, dict.fromkeys(more, "")), "*")
    assert (result["paths"], result["truncated_by"]) == (names, "bytes")
    emitted = []
    result = native_host.find(tmp_path, "*", stream=True, emitted=emitted)
    assert [path for part in emitted for path in part["paths"]] == names + more
    assert (result["paths"], result["count"], result["truncated"]) == ([], 2664, False)
    assert len(emitted) > 1


def test_stars_do_not_backtrack(native_host, tmp_path):
    rules = "*a" * 40 + "b\n" + "**/a/" * 30 + "b\n"
    plant(tmp_path, {".git/": "", ".gitignore": rules, "a/" * 60 + "a" * 200: ""})
    assert native_host.paths(tmp_path, "*a" * 40 + "b") == []
    assert len(native_host.paths(tmp_path, "**/a/" * 30 + "*a" * 40)) == 1


def test_a_tree_deeper_than_the_stack(native_host, tmp_path):
    levels = [f"{tmp_path}{'/d' * depth}" for depth in range(1, 1101)]
    for level in levels:
        os.mkdir(level)
    try:
        assert native_host.find(tmp_path, "d", stream=True, emitted=[])["count"] == 1100
    finally:
        for level in reversed(levels):  # shutil.rmtree would overflow
            os.rmdir(level)


@pytest.mark.parametrize("pattern", ["[a", "{a", "a\\", "[z-a]", "{a,b}" * 11, "a" * 5000])
def test_a_bad_glob_is_refused(hosts, tmp_path, pattern):
    with pytest.raises(FarhandError, match="invalid glob") as raised:
        hosts["python"].find(tmp_path, pattern)
    assert raised.value.code == "invalid_request"


def test_the_path_must_be_a_directory(host, tmp_path):
    plant(tmp_path, {"file": ""})
    with pytest.raises(NotADirectoryError):
        host.find(tmp_path, "*", path="file")
    with pytest.raises(FileNotFoundError):
        host.find(tmp_path, "*", path="missing")


@pytest.mark.parametrize(
    ("pattern", "hint"),
    [
        ("../*.ts", "as the path"),
        ("src//b.ts", "as the path"),
        ("/elsewhere/*.ts", "nothing beneath"),
        ("ROOT", "nothing beneath"),
        ("~/*.ts", "not expanded"),
        ("!*.ts", "negate"),
        ("*.js,*.ts", "alternatives"),
        ("*.(js|ts)", "alternatives"),
        (r".*\.ts$", "not a regex"),
    ],
)
def test_a_glob_that_cannot_do_what_was_meant_gets_a_hint(hosts, tmp_path, pattern, hint):
    with pytest.raises(FarhandError, match=hint):
        hosts["python"].find(plant(tmp_path, SOURCES), pattern.replace("ROOT", str(tmp_path)))


@pytest.mark.parametrize("pattern", ["", ".", "./"])
def test_the_directory_itself_means_everything(hosts, tmp_path, pattern):
    assert hosts["python"].paths(plant(tmp_path, {"d/f": ""}), pattern) == ["d/", "d/f"]


def test_git_is_searched_when_the_glob_names_it(host, tmp_path):
    plant(tmp_path, {"r/.git/config": "hit"})
    assert host.paths(tmp_path, "**/.git") == ["r/.git/"]
    assert host.files(tmp_path, "hit", glob="**/.git/*") == ["r/.git/config"]
