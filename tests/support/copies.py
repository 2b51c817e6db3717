import os
import random
import stat
from hashlib import sha256

MIB = 1 << 20
LONG_AGO = 1_500_000_000


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def digest(path):
    return sha256(path.read_bytes()).hexdigest()


def make(root, files):
    """Contents are bytes. Everything, `root` included, gets a time of its own long ago."""
    root.mkdir(exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    for number, path in enumerate([root, *root.rglob("*")]):
        os.utime(path, (LONG_AGO + 10 * number,) * 2, follow_symlinks=False)
    return root


def picture(root):
    """All that a copy keeps, for everything at and beneath `root`."""
    return {str(path.relative_to(root)): _entry(path) for path in [root, *root.rglob("*")]}


def _entry(path):
    if path.is_symlink():
        return os.readlink(path)
    found = path.stat()
    return stat.filemode(found.st_mode), int(found.st_mtime), path.is_file() and digest(path)


def temporaries(root):
    return list(root.rglob(".farhand-tmp-*"))


def copy(wire, source, destination, **params):
    """Each end is a pair of a host and a path."""
    (host, path), (to_host, to) = source, destination
    return wire.call("copy", host=host, path=path, to_host=to_host, to=to, **params)
