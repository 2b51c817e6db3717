"""find and grep on a large real tree, whole process against whole process."""

import re
import shlex
from functools import partial

from tests.benchmark.bench import LINKS, NEAR
from tests.benchmark.inputs import GLOB, LITERAL, REGEX, matching_lines, matching_paths, source_tree
from tests.benchmark.rows import Row
from tests.benchmark.timing import Contestant, race
from tests.support.programs import program


def search(bench):
    """Searching Python's library and site-packages, by CLI"""
    root = bench.new_directory()
    files = source_tree(root, bench.scaled(None, 500))
    literal, regex = (_has_lines(matching_lines(files, text)) for text in (LITERAL, REGEX))
    paths = matching_paths(files)
    rg, fd = ["rg", "--no-heading", "-n", "--hidden"], ["fd", "--hidden", "--glob"]
    cases = {
        "grep text": (["grep", "-F", LITERAL], [*rg, "-F", LITERAL], literal),
        "grep regex": (["grep", REGEX], [*rg, REGEX], regex),
        "find": (["find", GLOB], [*fd, GLOB], lambda out: set(out.splitlines()) == paths),
    }

    def compare(case, host, ours, theirs, is_right):
        contestants = {
            "farhand": partial(bench.cli, *ours, f"{host.name}:{root}"),
            theirs[0]: partial(bench.on_master, host, shlex.join([*theirs, str(root)])),
        }
        times = race(
            {k: Contestant(run, is_right) for k, run in contestants.items()}, bench.rounds(5)
        )
        return partial(
            Row,
            f"{case}, {len(files):,} files",
            times["farhand"],
            theirs=times[theirs[0]],
            peer=True,
        )

    for link in LINKS:
        for case, (ours, theirs, is_right) in cases.items():
            row = compare(f"{case}, {link}", bench.host(link), ours, theirs, is_right)
            yield row(other=f"ssh HOST {theirs[0]}", within=1.2)
    bare = bench.host(NEAR, "no-rg")
    engine = bench.wire.call("grep", host=bare.name, pattern=LITERAL, path=files[0])["engine"]
    assert engine == "python", f"the host without rg searched with {engine}"
    grep = ["env", "LC_ALL=C", program("grep"), "-rnF", LITERAL]
    row = compare("grep text, no rg", bare, cases["grep text"][0], grep, literal)
    yield row(other="ssh HOST grep -r", within=2)


def _has_lines(expected):
    def is_right(output):
        found = re.findall(r"^(/[^:]+):(\d+):", output, re.MULTILINE)
        return {(path, int(number)) for path, number in found} == expected

    return is_right
