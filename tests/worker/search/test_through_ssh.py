"""A tree searched through the daemon and sshd."""

import pytest

from tests.support.policy import plant

WANTED = sorted(f"{top}/{n}.txt" for top in ("a", "a-b", "a/é") for n in range(0, 150, 50))


@pytest.fixture(scope="module")
def tree(remote_sandbox):
    files = {f"plain/{n}.c": "hay\n" for n in range(400)}
    files |= dict.fromkeys([*WANTED, "built/0.txt", ".git/0.txt"], "hay\nneedle 7\nstack\n")
    files |= {".gitignore": "built/\n", "binary": "needle 7\n\0"}
    return plant(remote_sandbox.new_directory(), files)


def beside_busybox(remote, remote_hosts, method, **params):
    """The answer, once BusyBox has given the same one without rg."""
    fast = remote.wire.call(method, **params)
    plain = remote.wire.call(method, host=remote_hosts["busybox"].name, **params)
    assert plain == fast | {"host": plain["host"], "engine": "python"}
    return fast


@pytest.mark.parametrize("remote", ["asyncssh", "ssh"], indirect=True)
@pytest.mark.parametrize("limit", [4, 100])
def test_find_walks_the_tree(remote, remote_hosts, tree, limit):
    found = beside_busybox(remote, remote_hosts, "find", pattern="*.txt", path=tree, limit=limit)
    assert (found["engine"], found["paths"]) == ("python", WANTED[:limit])


@pytest.mark.parametrize("remote", ["asyncssh", "ssh"], indirect=True)
@pytest.mark.parametrize("limit", [4, 100])
def test_grep_uses_rg(remote, remote_hosts, tree, limit):
    params = {"pattern": r"needle \d", "path": tree, "context": 1, "limit": limit}
    found = beside_busybox(remote, remote_hosts, "grep", **params)
    match = {"line": 2, "text": "needle 7", "before": ["hay"], "after": ["stack"]}
    assert found["engine"] == "rg"
    assert found["matches"] == [match | {"path": path} for path in WANTED[:limit]]
