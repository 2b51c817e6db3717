import random

import pytest

from farhand.protocol.errors import FarhandError
from farhand.worker.contract.diff_parser import names_in, parse_diff
from farhand.worker.text.hunks import apply_diff
from tests.support.patches import Executable, Link, git_diff

HUNK = "@@ -1 +1 @@\n-old\n+new\n"
HEADER = "--- a/f\n+++ b/f\n"


@pytest.mark.parametrize(
    ("header", "strip", "names"),
    [
        ("--- f\n+++ f", None, ("f", "f")),
        ("--- src/f\n+++ src/f", None, ("src/f", "src/f")),
        ("--- src/f\n+++ src/f", 1, ("f", "f")),
        ("--- src/f.orig\t2020-01-01 00:00:00\n+++ src/f", None, ("src/f", "src/f")),
        ("--- ./f\n+++ ./f.new", None, ("f", "f")),
        ("--- old/d//f\r\n+++ new/d//f\r", None, ("d/f", "d/f")),
        ("--- a/x y 2020-01-01 00:00:00.0 +0100\n+++ b/x y", None, ("x y", "x y")),
        (
            "--- a/f\t1970-01-01 00:00:00 +0000\n+++ b/f\t1970-01-01 00:00:00 +0000",
            None,
            ("f", "f"),
        ),
        ('--- "a/\\303\\251\\t"\n+++ "b/\\303\\251\\t"', None, ("é\t", "é\t")),
        ("--- /srv/app/f\n+++ /srv/app/f", 3, ("f", "f")),
        ("diff --git d/f d/f\n--- d/f\n+++ d/f", None, ("d/f", "d/f")),
        ("diff --git i/f w/f\n--- i/f\n+++ w/f", None, ("f", "f")),
        ("diff --git a/d/x b/d/y\nrename from d/x\nrename to d/y", 2, ("x", "y")),
    ],
)
def test_names(header, strip, names):
    (diff,) = parse_diff(f"{header}\n{HUNK}".encode(), strip)
    assert (diff.old, diff.new) == names


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no unified diff"),
        ("*** Begin Patch\n*** Update File: f\n@@\n-old\n+new\n", "no unified diff"),
        (HUNK, "line 1 of the diff: this hunk follows neither"),
        (HEADER, "expected a hunk"),
        (f"diff --git a/f b/f\n{HEADER}", "expected a hunk"),
        (f"{HEADER}@@\n-old\n+new\n", "line 3 of the diff: a hunk's header must"),
        (f"{HEADER}{HUNK}+more\n", "line 6 of the diff: the hunk has more lines"),
        (f"{HEADER}{HUNK} same\n-more\n", "more lines"),
        (f"{HEADER}{HUNK} same\n", "more lines"),
        (f"{HEADER}{HUNK} --- a/indented\n +++ b/indented\n", "more lines"),
        (f"{HEADER}{HUNK}\n@@\n-more\n", "between two hunks"),
        (f"{HEADER}{HUNK}Submodule lib 1234567..89abcde:\n", "does not hold"),
        (f"{HEADER}{HUNK}Symbolic links a/l and b/l differ\n", "does not hold"),
        (f"{HEADER}{HUNK}File a/x is a directory while file b/x is a fifo\n", "does not hold"),
        (f"{HEADER}@@ -1,2 +1,2 @@\n-old\n+new\n", "as many lines"),
        (f"{HEADER}{HUNK[:-1]}", "cut short"),
        (f"{HEADER}@@ -1 +1 @@\n same\n", "neither adds nor removes"),
        (f"{HEADER}@@ -1,2 +1 @@\n-a\n\\ No newline\n-b\n+c\n", "file's last"),
        (f"--- /dev/null\n+++ b/f\n{HUNK}", "can only add"),
        (f"{HEADER}{HUNK}Binary files a/g and b/g differ\n", "--binary"),
        (f"diff --git a/f b/f\nindex 1234..5678 160000\n{HEADER}{HUNK}", "submodule"),
        (f"diff --git a/g b/g\n{HEADER}{HUNK}", "names both"),
        ("diff --git a/f b/g\n", "line 1 of the diff: the two names"),
        ("diff --cc f\n", "merge"),
        ('--- "a/\\000"\n+++ "b/\\000"\n' + HUNK, "cannot be a file's name"),
        ('--- "a/\\056\\056/f"\n+++ "b/\\056\\056/f"\n' + HUNK, "leads out"),
    ],
)
def test_what_is_refused_says_why(text, reason):
    with pytest.raises(FarhandError) as caught:
        parse_diff(text.encode(), None)
    assert caught.value.code == "invalid_request"
    assert reason in caught.value.message


def damaged(chance, diff):
    lines = diff.splitlines(keepends=True)
    words = [b"../", b"/", b'"', b"\\", b" ", b"\0", b"\n", b"9" * 30, b"/dev/null", b"\xff", b"0"]
    for _ in range(chance.randint(1, 4)):
        at, other = chance.randrange(len(lines)), chance.choice(lines)
        line = lines[at]
        cut = chance.randint(0, len(line))
        inserted = line[:cut] + chance.choice(words) + line[cut + chance.randrange(2) :]
        lines[at] = chance.choice([b"", other, line + other, line[:cut], inserted, inserted])
    return b"".join(lines)


def test_a_damaged_diff_is_refused_or_names_only_what_is_beneath(tmp_path):
    chance, binary = random.Random(1), b"\0" + random.Random(0).randbytes(400)
    old = {"t x": b"a\nb\nc\nd", "bin": binary, "é": b"moved\n" * 5, "l": Link("a"), "gone": b"x\n"}
    new = {"t x": Executable(b"a\nB\nc\n"), "bin": binary + b"!", "d/m": old["é"], "l": Link("b")}
    whole, outcomes = git_diff(tmp_path, old, new | {"made": b"\0"}, "-M"), set()
    for _ in range(4000):
        try:
            diffs = parse_diff(damaged(chance, whole), chance.choice([None, None, None, 0, 1, 2]))
            for name in names_in(diffs):
                assert "\0" not in name and {"", ".", "..", ".git"}.isdisjoint(name.split("/"))
            for diff in diffs:
                content = old.get(diff.old, b"")
                content = content.target.encode() if isinstance(content, Link) else content
                patched, _ = apply_diff(content, diff, "f", lambda: None)
                if diff.binary and diff.new == "bin" and diff.new_id.strip("0"):
                    assert patched == new["bin"]
            outcomes.add("ok")
        except FarhandError as error:
            outcomes.add(error.code)
    assert {"ok", "invalid_request", "no_match"} <= outcomes
