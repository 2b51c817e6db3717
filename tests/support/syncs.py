"""Steps and checks that the tests of sync share."""

import os
import stat

from tests.support.copies import digest


def contents(root):
    """All that a sync keeps of what is beneath `root`, times aside."""
    return {str(path.relative_to(root)): _entry(path) for path in root.rglob("*")}


def _entry(path):
    if path.is_symlink():
        return os.readlink(path)
    return stat.filemode(path.stat().st_mode), path.is_file() and digest(path)


def put(root, files):
    """Contents are bytes. Unlike `copies.make`, this leaves the times of other files alone."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def sync(wire, source, destination, **params):
    """Each end is a pair of a host and a path."""
    (host, path), (to_host, to) = source, destination
    return wire.call("sync", host=host, path=path, to_host=to_host, to=to, **params)


def changes(result):
    return sorted(f"{change['action']} {change['path']}" for change in result["changes"])


def left(result):
    return sorted(row["path"] for row in result["failed"])
