"""grep's lists of files, counts and matches across lines, on every kind of host."""

import random
import subprocess

import pytest

from farhand.protocol.errors import FarhandError
from farhand.worker.search.span_scanner import MAX_FILE_BYTES
from tests.support.programs import program
from tests.worker.search.hosts import plant

TREE = {
    ".ignore": "ignored\n",
    "ignored": "hit\n",
    "binary": "hit\n\0",
    "none": "miss\n",
    "one": "hit",
    "sub/three": "hit hit\nmiss\nhit hit\r\nhit hit\n",
    "wide": "hit\nhit\n".encode("utf-16"),
}


def counts(host, root, pattern, **params):
    files = host.grep(root, pattern, output="counts", **params)["files"]
    return {file["path"]: file["count"] for file in files}


def test_files_and_counts(host, tmp_path):
    plant(tmp_path, TREE)
    listed = host.grep(tmp_path, "hit", output="files", context=2)
    assert listed["files"] == [{"path": "one"}, {"path": "sub/three"}, {"path": "wide"}]
    assert (listed["matches"], listed["left_out"][0]["example"]) == ([], "binary")
    usual = {"one": 1, "sub/three": 3, "wide": 2}
    assert counts(host, tmp_path, "hit") == usual
    assert counts(host, tmp_path, "hit", ignored=True) == usual | {"ignored": 1}
    assert counts(host, tmp_path, "hit", all=True) == usual | {"binary": 1, "ignored": 1}
    assert counts(host, tmp_path, "hit", path="sub/three") == {"three": 3}
    cut = host.grep(tmp_path, "hit", output="files", limit=2)
    assert (cut["count"], cut["truncated"]) == (2, True)


@pytest.mark.parametrize(
    ("pattern", "numbers"),
    [
        (r"f\(\n  a", [1, 2]),
        (r"(?s)f\(.*?\)", [1, 2, 3, 5]),
        (r"(?s)f\(.*\)", [1, 2, 3, 4, 5]),
        (r"f\([^)]*a", [1, 2]),
        (r"(?i)A,\s+\)$\n", [2, 3]),
        (r"^$\n^f", [4, 5]),
        (r"\Af|\)\n\z", [1, 5]),
        (r"(?<=,\n)\)", [3]),
    ],
)
def test_a_match_spans_lines_whatever_they_end_in(host, tmp_path, pattern, numbers):
    lines = ["f(", "  a,", ")", "", "f()", ""]
    plant(tmp_path, {"crlf": "\r\n".join(lines), "lf": "\n".join(lines), "nul": "f(\n  a\0"})
    expected = [(name, n, lines[n - 1]) for name in ("crlf", "lf") for n in numbers]
    assert host.lines(tmp_path, pattern, multiline=True) == expected


def test_a_span_has_context_and_counts_once(host, tmp_path):
    plant(tmp_path, {"f": "0\na\nb\n3\n4\n5\na\nb", "g": "a\r\nb\n"})
    matches = host.grep(tmp_path, "a\nb", literal=True, multiline=True, context=1, path="f")
    assert [(m["line"], m.get("before"), m.get("after")) for m in matches["matches"]] == [
        (2, ["0"], None),
        (3, None, ["3"]),
        (7, ["5"], None),
        (8, None, None),
    ]
    assert counts(host, tmp_path, r"a\nb", multiline=True) == {"f": 2, "g": 1}
    assert counts(host, tmp_path, r"a\r\nb", multiline=True) == {"g": 1}


def test_what_cannot_span_lines_says_why(native_host, tmp_path):
    plant(tmp_path, {"f": "a\nb\n", "large": "a\nb\n" + "x" * MAX_FILE_BYTES})
    for pattern, multiline, hint in (r"a\nb", False, "multiline"), ("a.*b", True, r"\(\?s\)"):
        with pytest.raises(FarhandError, match=hint):
            native_host.grep(tmp_path, pattern, multiline=multiline, path="f")
    result = native_host.grep(tmp_path, r"a\nb", multiline=True)
    assert (result["count"], result["skipped"][0]["path"]) == (2, "large")


def test_random_spans_touch_the_lines_that_ripgrep_prints(hosts, tmp_path):
    draw = random.Random(7)
    texts = ("".join(draw.choices("aab \n\n", k=25)) + "b\n" for _ in range(8))
    plant(tmp_path, {str(number): text for number, text in enumerate(texts)})
    atoms = ["a", "b", r"\n", r"\s", "[^a]", ".", "(?s:.)", r"\W", r"(a|b\n)"]
    for _ in range(40):
        rest = (draw.choice(atoms) + draw.choice(["", "", "*", "+?", "?"]) for _ in range(3))
        pattern = draw.choice(["a", "b", "^a"]) + "".join(rest) + draw.choice(atoms)
        command = [program("rg-current"), "--no-config", "-Un", "--sort=path", pattern, "."]
        printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
        expected = [line[2:] for line in printed.splitlines()]
        for name in ("python", "current") if expected else ():
            found = hosts[name].lines(tmp_path, pattern, multiline=True, limit=999)
            assert [":".join(map(str, line)) for line in found] == expected, pattern
