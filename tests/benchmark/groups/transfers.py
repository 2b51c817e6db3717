"""`farhand cp` beside scp and rsync, whole process against whole process."""

import filecmp
import shlex
import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.benchmark.bench import AES_GCM, CHACHA, FAR, LINKS, NEAR, TRANSPORTS
from tests.benchmark.calls import small_call
from tests.benchmark.inputs import MB, noise, source_tree
from tests.benchmark.interfaces import by_socket
from tests.benchmark.rows import Row
from tests.benchmark.timing import Contestant, fastest, race, time_once
from tests.support.programs import program
from tests.support.sandbox import FARHAND

_DIRECTIONS = ("download", "upload")
_LEAST_SPEEDUP = {("download", FAR): 4, ("download", NEAR): 1, ("upload", FAR): 2}
LEAST_FAR_SPEEDUP_BY_SSH = {"download": 3, "upload": 2}
_LEAST_NEAR_SPEEDUP_BY_SSH = 0.8


def _copy(bench, command, host, direction, source):
    """A contestant that copies `source`, a file or a directory, to a place that does not exist."""
    target = bench.root / "copied" / source.name
    # With the name of a directory as its target, each of these programs copies into it.
    ends = [str(source), f"{target.parent}/"]
    remote = direction == "upload"
    ends[remote] = f"{host.name}:{ends[remote]}"

    def prepare():
        shutil.rmtree(target.parent, ignore_errors=True)
        target.parent.mkdir()

    return Contestant(
        partial(bench.output, *command, *ends), lambda _: _same(source, target), prepare
    )


def _same(source, target):
    if source.is_dir():
        return all(_same(child, target / child.name) for child in source.iterdir())
    filecmp.clear_cache()
    return target.is_file() and filecmp.cmp(source, target, shallow=False)


def download(bench):
    """Downloading one large file"""
    return _large_file(bench, "download")


def upload(bench):
    """Uploading one large file"""
    return _large_file(bench, "upload")


def _large_file(bench, direction):
    size = bench.scaled(256, 8)
    large = noise(bench.new_directory() / "large", size * MB)
    trial = noise(bench.new_directory() / "trial", bench.scaled(16, 1) * MB)
    settings = {
        f"scp{flag}, {name}": [program("scp"), *flag.split(), *bench.master_options(cipher)]
        for name, cipher in {"AES-GCM": AES_GCM, "ChaCha20": CHACHA}.items()
        for flag in ("", " -O")
    }
    for link in LINKS:
        copy = partial(_copy, bench, host=bench.host(link), direction=direction)
        # The cipher shows only on a large file, and only on loopback.
        sample = large if link == NEAR else trial
        scp = fastest({name: copy(line, source=sample) for name, line in settings.items()}, 1)
        contestants = {scp: copy(settings[scp], source=large)}
        for transport in TRANSPORTS:
            ours = partial(copy, [FARHAND, "cp"], host=bench.host(link, transport))
            bench.require_transport(bench.host(link, transport), transport)
            time_once(transport, ours(source=trial))
            contestants[transport] = ours(source=large)
        times = race(contestants, bench.rounds(3), warm_up=False)
        by_ssh = LEAST_FAR_SPEEDUP_BY_SSH[direction] if link == FAR else _LEAST_NEAR_SPEEDUP_BY_SSH
        targets = {"asyncssh": _LEAST_SPEEDUP.get((direction, link)), "ssh": by_ssh}
        for transport, target in targets.items():
            case = f"{direction} {size} MB, {transport}, {link}"
            yield Row(case, times[transport], scp, times[scp], faster=target, peer=True)


def tree(bench):
    """Copying a tree of small files"""
    source = bench.new_directory()
    count = len(source_tree(source, bench.scaled(727, 50)))
    rsync = [program("rsync"), "-e", shlex.join([program("ssh"), *bench.master_options()])]
    settings = {f"rsync {flags}": [*rsync, flags] for flags in ("-aW", "-aWz")}
    for link in LINKS:
        for direction in _DIRECTIONS:
            copy = partial(_copy, bench, host=bench.host(link), direction=direction, source=source)
            contestants = {name: copy(command) for name, command in settings.items()}
            times = race(contestants | {"farhand": copy([FARHAND, "cp", "-r"])}, bench.rounds(3))
            best, target = min(settings, key=times.get), 1.5 if link == FAR else None
            case = f"{direction} {count} files, {link}"
            yield Row(case, times["farhand"], best, times[best], faster=target, peer=True)


def contention(bench):
    """What a large transfer adds to the 99th percentile of a 4 KB read, on loopback"""
    large = noise(bench.new_directory() / "large", bench.scaled(512, 32) * MB)
    for transport in TRANSPORTS:
        host = bench.host(NEAR, transport)
        read = small_call(bench, "read", by_socket(bench, host))
        idle = _p99([time_once("read", read) for _ in range(bench.scaled(1000, 200))])
        for direction in _DIRECTIONS:
            busy = _p99(_times_during(_copy(bench, [FARHAND, "cp"], host, direction, large), read))
            yield Row(f"during {direction}, {transport}", busy - idle, under=0.010)


def _times_during(copy, read):
    copy.prepare()
    times = []
    with ThreadPoolExecutor() as pool:
        copying = pool.submit(copy.run)
        while not copying.done():
            times.append(time_once("read", read))
    assert copy.is_right(copying.result()), "the copy differs"
    return times


def _p99(times):
    return statistics.quantiles(times, n=100, method="inclusive")[-1]
