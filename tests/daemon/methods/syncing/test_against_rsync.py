"""rsync is the oracle: after each round of changes, both leave the same tree."""

import random
import shutil
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.copies import MIB, temporaries
from tests.support.programs import program
from tests.support.syncs import changes, contents, put, sync
from tests.support.waiting import wait_until
from tests.support.wire import WireError

NAMES = ["a", "b", "c.tmp", "d d", "é", "\udcff", "-x", "e\nf"]


def disturb(root, generator, count):
    for _ in range(count):
        directories = [root, *sorted(p for p in root.rglob("*") if _is_directory(p))]
        path = generator.choice(directories) / generator.choice(NAMES)
        action = generator.choice(["file"] * 5 + ["directory"] * 3 + ["link", "remove", "mode"])
        if action == "mode":
            if path.exists() and not path.is_symlink():
                path.chmod(generator.choice([0o700, 0o750, 0o755]))
            continue
        shutil.rmtree(path) if _is_directory(path) else path.unlink(missing_ok=True)
        if action == "file":
            size = generator.choice([0, 1, 1, 100, 5000, 5000, 100_000, MIB + 1])
            path.write_bytes(generator.randbytes(size))
        elif action == "directory":
            path.mkdir()
        elif action == "link":
            path.symlink_to(generator.choice(["..", "nowhere", *NAMES]))


def _is_directory(path):
    return path.is_dir() and not path.is_symlink()


def rsync(sandbox, source, target, *options):
    sandbox.execute(program("rsync"), "-ac", "--delete", *options, f"{source}/", target, check=True)


@pytest.fixture(scope="module")
def relay(shared_sandbox):
    return shared_sandbox.add_host("box", delay=0).relay


def sync_across_a_cut(wire, relay, after, *ends, **params):
    """The first run may end with its link. The next must finish the job."""
    relay.cut_after(after)
    with suppress(WireError):
        sync(wire, *ends, **params)
    relay.restore()
    return sync(wire, *ends, **params)


@pytest.mark.parametrize("seed", range(6))
def test_random_trees(shared_sandbox, relay, seed):
    generator, root = random.Random(seed), shared_sandbox.new_directory()
    source, wire = put(root / "source", {"anchor": b""}), shared_sandbox.connect()
    hosts = ("local", "box")[:: 1 if seed % 2 else -1]
    ends = list(zip(hosts, (source, root / "ours"), strict=True))
    params = {"delete": True, "exclude": ["*.tmp"]}
    for number in range(5):
        disturb(source, generator, 30)
        rsync(shared_sandbox, source, root / "theirs", "--exclude=*.tmp")
        if number == 2:
            result = sync_across_a_cut(wire, relay, generator.randrange(30_000), *ends, **params)
        else:
            foreseen = changes(sync(wire, *ends, dry_run=True, **params))
            result = sync(wire, *ends, **params)
            assert changes(result) == foreseen
        assert result["failed"] == []
        wait_until(lambda: not temporaries(root))
        assert contents(root / "ours") == contents(root / "theirs")
        assert changes(sync(wire, *ends, **params)) == []


@pytest.mark.parametrize("hosts", [("local", "box"), ("box", "local")])
def test_real_trees(shared_sandbox, relay, hosts):
    root, wire = shared_sandbox.new_directory(), shared_sandbox.connect()
    for package in "email", "xml", "asyncio":
        source = Path(sysconfig.get_path("stdlib"), package)
        ends = zip(hosts, (source, root / "ours"), strict=True)
        params = {"delete": True, "all": True, "exclude": ["__pycache__/"]}
        assert sync_across_a_cut(wire, relay, 150_000, *ends, **params)["failed"] == []
        rsync(shared_sandbox, source, root / "theirs", "--exclude=__pycache__/")
        wait_until(lambda: not temporaries(root))
        assert contents(root / "ours") == contents(root / "theirs")
