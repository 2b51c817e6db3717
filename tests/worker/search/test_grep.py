import os
import tracemalloc

import pytest

from farhand.protocol.errors import FarhandError
from farhand.worker.system.primitives import NotRegular
from tests.worker.search.hosts import plant


def test_matches_come_sorted_with_their_engine(host, tmp_path):
    names = ["-n", ".h", "a\nb", "a.x", "a/z", "b:1:", "\udcff"]
    plant(tmp_path, {".git/x": "hit", **dict.fromkeys(names, "miss\nhit\n")})
    (tmp_path / "link").symlink_to("a.x")
    os.mkfifo(tmp_path / "pipe")
    result = host.grep(tmp_path, "hit")
    assert result["matches"] == [{"path": name, "line": 2, "text": "hit"} for name in names]
    assert result["engine"] == ("rg" if host.programs else "python")


def test_a_named_file_goes_by_its_own_name(host, tmp_path):
    plant(tmp_path, {"d/real": "hit\0\n"})
    (tmp_path / "link").symlink_to("d/real")
    result = host.grep(tmp_path, "hit", path="link", glob="*.c")
    assert result["matches"] == [{"path": "link", "line": 1, "text": "hit\0"}]
    assert result["base"] == str(tmp_path)


def test_a_named_path_must_be_searchable(host, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(NotRegular):
        host.grep(tmp_path, "x", path="pipe")
    with pytest.raises(FileNotFoundError):
        host.grep(tmp_path, "x", path="missing")


@pytest.mark.parametrize("pattern", ["$(touch marker)", "--version", "a.*[b\\^'"])
def test_literal_text_stays_text(host, tmp_path, pattern):
    plant(tmp_path, {"f": f"a b\n<{pattern}>\n"})
    assert host.lines(tmp_path, pattern, literal=True) == [("f", 2, f"<{pattern}>")]
    assert os.listdir(tmp_path) == ["f"]


def test_files_as_people_save_them(host, tmp_path):
    text = "first é\n\nlast é"
    saved = {
        "bom": text.encode("utf-8-sig"),
        "crlf": (text + "\n").replace("\n", "\r\n"),
        "plain": text,
        "utf16be": ("\ufeff" + text).encode("utf-16-be"),
        "utf16le": ("\ufeff" + text).replace("\n", "\r\n").encode("utf-16-le"),
        "z-latin1": text.encode("latin-1"),
    }
    expected = [
        (name, number, line.replace("é", "\ufffd") if "latin1" in name else line)
        for name in saved
        for number, line in [(1, "first é"), (3, "last é")]
    ]
    assert host.lines(plant(tmp_path, saved), "^(first|LAST) .$", ignore_case=True) == expected
    assert host.lines(tmp_path, r"\s$") == []
    assert host.files(tmp_path, r"\r$") == ["crlf", "utf16le"]


def test_a_host_with_only_sh_sends_only_likely_files(hosts, tmp_path, monkeypatch):
    likely = {f"hit{number}": "A.*[B" for number in range(3)}
    likely["utf16"] = "a.*[b".encode("utf-16")
    plant(tmp_path, {**likely, "binary": b"\0x\xff\xfe", "text": "a b"})
    system, opened = hosts["sh"].machine.system, []
    real_open = system.open
    monkeypatch.setattr(system, "open", lambda path: opened.append(path) or real_open(path))
    assert hosts["sh"].files(tmp_path, "a.*[b", literal=True, ignore_case=True) == list(likely)
    assert opened == [f"{tmp_path}/{name}" for name in likely]


def test_a_nul_anywhere_makes_a_file_binary(host, tmp_path):
    filler = "filler\n" * 200_000
    plant(tmp_path, {"early": "\0\nhit", "late": f"hit\n{filler}\0", "text": f"{filler}hit"})
    assert host.lines(tmp_path, "hit") == [("text", 200_001, "hit")]


def test_context_is_merged_and_the_last_match_keeps_its_own(host, tmp_path):
    plant(tmp_path, {"f": "\n".join(["1", "2", "3", "x4", "5", "6", "7", "x8", "x9", "10", "11"])})
    first = {"path": "f", "line": 4, "text": "x4", "before": ["2", "3"], "after": ["5", "6"]}
    second = {"path": "f", "line": 8, "text": "x8", "before": ["7"]}
    third = {"path": "f", "line": 9, "text": "x9", "after": ["10", "11"]}
    whole = host.grep(tmp_path, "x", context=2, limit=3)
    assert (whole["matches"], whole["truncated"]) == ([first, second, third], False)
    cut = host.grep(tmp_path, "x", context=2, limit=2)
    assert cut["matches"] == [first, {**second, "after": ["x9", "10"]}]
    assert cut["truncated_by"] == "limit"


@pytest.mark.parametrize("pattern", ["777$", r"7[67]7\b"])
def test_context_crosses_blocks(native_host, tmp_path, pattern):
    plant(tmp_path, {"f": "".join(f"{'.' * 90}{number}\n" for number in range(1, 9000))})
    emitted = []
    native_host.grep(tmp_path, pattern, context=400, stream=True, emitted=emitted)
    shown = []
    for match in (match for part in emitted for match in part["matches"]):
        assert int(match["text"].strip(".")) == match["line"]
        shown += [*match.get("before", ()), match["text"], *match.get("after", ())]
    first = 377 if pattern == "777$" else 367
    expected = [n for n in range(first, 9000) if not 177 < n % 1000 < first]
    assert [int(line.strip(".")) for line in shown] == expected


def test_long_lines_are_cut_unless_streamed(host, tmp_path):
    lines = ["é" * 499 + "x", "x" + "\U0001f600" * 3000]
    result = host.grep(plant(tmp_path, {"f": "\n".join(lines)}), "x")
    texts = [match["text"] for match in result["matches"]]
    assert texts == [lines[0], lines[1][:500] + "... [truncated]"]
    assert result["lines_truncated"]
    emitted = []
    assert not host.grep(tmp_path, "x", stream=True, emitted=emitted)["lines_truncated"]
    assert [match["text"] for part in emitted for match in part["matches"]] == lines


def test_the_byte_cap_counts_printed_rows(native_host, tmp_path):
    result = native_host.grep(plant(tmp_path, {"f": ("x" * 400 + "\n") * 300}), "x", limit=999)
    rows = [f"f:{number}: {'x' * 400}" for number in range(1, 301)]
    assert len("\n".join(rows[: result["count"]])) <= 32_768
    assert len("\n".join(rows[: result["count"] + 1])) > 32_768
    assert result["truncated_by"] == "bytes"


def test_a_match_is_shown_even_if_its_context_is_over_the_cap(native_host, tmp_path):
    plant(tmp_path, {"f": ("y" * 400 + "\n") * 300 + "x\n"})
    result = native_host.grep(tmp_path, "x", context=300)
    assert [(m["line"], len(m["before"])) for m in result["matches"]] == [(301, 80)]
    assert result["truncated_by"] == "bytes"


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.c", ["a.c", "src/b.c", "src/d/c.c"]),
        ("src/*.c", ["src/b.c"]),
        ("./?.{c,h}", ["a.c", "a.h"]),
        ("d/", ["src/d/c.c"]),
        ("!*.c", ["a.h"]),
        ("!src", ["a.c", "a.h"]),
        ("**", ["a.c", "a.h", "src/b.c", "src/d/c.c"]),
        ("ROOT/src/*.c", ["src/b.c"]),
    ],
)
def test_a_glob_chooses_among_files_that_are_not_ignored(host, tmp_path, glob, expected):
    glob = glob.replace("ROOT", str(tmp_path))
    plant(tmp_path, {".git/x.c": "hit", ".gitignore": "ignored*"})
    names = ["a.c", "a.h", "ignored.c", "ignored/e.c", "src/b.c", "src/d/c.c"]
    assert host.files(plant(tmp_path, dict.fromkeys(names, "hit")), "hit", glob=glob) == expected


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("f(", "never closed"),
        ("f)", "closes nothing"),
        ("a{,2}", "for the character"),
        ("*a", "nothing to repeat"),
        ("a\nb", "one at a time"),
        (r"a\nb", "one at a time"),
        ("(?<=a+)b", "one length"),
        ("echo $HOME", "end of the line"),
        ("a^b", "start of the line"),
        ("[:space:]", "inside brackets"),
        (r"a\|b", r"write a\|b"),
        (r"\(a\|b\)c", r"write a\|b"),
        (r"[0-9]\+", "no backslash"),
        (r"a\{2\}", "no backslash"),
        ("(?s)a.*b", "one at a time"),
        (r"(a)\1", "backreferences"),
        (r"\p{Emoji}", "use a category"),
        ("[a&&b]", "not supported"),
        ("[z-a]", "range"),
        ("a{1001}", "1000 at most"),
        ("(" * 51 + ")" * 51, "nests"),
        ("a" + "+" * 500, "nests"),
        ("a" * 32_769, "limit is 32768"),
    ],
    ids=lambda text: text[:12],
)
def test_what_is_outside_the_dialect_is_refused(hosts, tmp_path, pattern, reason):
    with pytest.raises(FarhandError, match=reason) as raised:
        hosts["current"].grep(tmp_path, pattern)
    assert raised.value.code == "invalid_request"


def test_the_deepest_and_longest_patterns_work(hosts, tmp_path):
    plant(tmp_path, {"f": "k" * 32_768})
    for name in ("python", "debian"):
        assert hosts[name].files(tmp_path, "^" + "(" * 50 + "k" + "+)" + ")?" * 49) == ["f"]
    # Spelled out, this one is too long for a command line.
    assert hosts["debian"].files(tmp_path, "K" * 32_768, ignore_case=True) == ["f"]


def test_a_huge_line_and_a_flood_of_matches_are_not_held(native_host, tmp_path):
    plant(tmp_path, {"line": "y" * (20 << 20) + "hit\n", "log": "hit\n" * (2 << 20)})
    tracemalloc.start()
    try:
        result = native_host.grep(tmp_path, "hit")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result["matches"][0]["path"], result["count"]) == ("line", 100)
    assert peak < 16 << 20


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("foo(?! bar)", [2, 3]),
        ("foo(?= bar)", [1]),
        ("(?<!x|foo )bar", [4]),
        ("(?<=^|x)foo$", [2, 3]),
        ("^(?!.*foo).*bar", [4]),
        (r"\p{Han}", [5]),
        (r"^[\p{Lu}\p{Greek}]+\P{L}", [6]),
        ("bar {", [4]),
        (r"a\|b", [7]),
        (r"c\|\|d", []),
        (r"absent\(|c\|d", []),
        (r"absent[|]", []),
    ],
)
def test_patterns_that_models_send(host, tmp_path, pattern, expected):
    lines = ["foo bar", "foo", "xfoo", "bar {", "\u6f22", "É\u03bb1", "a|b"]
    plant(tmp_path, {"f": "\r\n".join(lines) + "\r\n"})
    assert [number for _, number, _ in host.lines(tmp_path, pattern)] == expected


@pytest.mark.parametrize("glob", ["src", "*.c,*.h", "/elsewhere/*.c", "../*.c", "!*"])
def test_a_glob_that_chooses_no_file_is_refused(host, tmp_path, glob):
    with pytest.raises(FarhandError, match="invalid glob"):
        host.grep(plant(tmp_path, {"src/a.c": "hit"}), "hit", glob=glob)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("before", [400, 3000, 200_000])
def test_a_long_line_is_shown_around_its_match(host, tmp_path, before, encoding):
    filler = ("aé\U0001f600b" * before)[:before]
    lines = [f"{filler}needle{filler}", "c" * 90_000, f"{filler}{filler}needle"]
    plant(tmp_path, {"f": "\r\n".join(lines).encode(encoding)})
    result = host.grep(tmp_path, ".*needle", context=1)
    middle, end = result["matches"]
    assert (middle["column"], end["column"]) == (before - 149, 2 * before - 149)
    assert middle["text"] == f"{filler[-150:]}needle{filler[:344]}... [truncated]"
    assert middle["after"] == ["c" * 500 + "... [truncated]"]
    assert (end["text"], result["lines_truncated"]) == (f"{filler[-150:]}needle", True)


def test_a_line_is_not_taken_for_a_column(host, tmp_path):
    assert host.lines(plant(tmp_path, {"f": "12:30"}), r"\b$") == [("f", 1, "12:30")]
