"""Trees of files, and git as the oracle for diffs between them."""

import os
import shutil
import subprocess
from typing import NamedTuple

from tests.support.programs import program


class Link(NamedTuple):
    target: str


class Executable(bytes):
    """The content of a file that can be executed."""

    def __eq__(self, other):
        return isinstance(other, Executable) and bytes(self) == bytes(other)

    def __ne__(self, other):
        return not self == other

    __hash__ = bytes.__hash__


def plant(root, files):
    """`files` has bytes, an Executable or a Link for each name."""
    root.mkdir(exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            (root / name).symlink_to(content.target)
        else:
            (root / name).write_bytes(content)
            (root / name).chmod(0o755 if isinstance(content, Executable) else 0o644)
    return root


def tree_of(root):
    """As for `plant`, and with None for an empty directory."""
    found = {}
    for directory, directories, files in os.walk(root):
        for name in directories + files:
            path = root / directory / name
            if path.is_symlink():
                content = Link(os.readlink(path))
            elif path.is_file():
                content = (Executable if path.stat().st_mode & 0o100 else bytes)(path.read_bytes())
            elif any(path.iterdir()):
                continue
            else:
                content = None
            found[str(path.relative_to(root))] = content
    return found


def git(directory, *arguments, stdin=b"", check=True, **variables):
    env = {"PATH": os.defpath, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    env["GIT_CEILING_DIRECTORIES"] = str(directory.parent)
    return subprocess.run(
        [program("git"), "-c", "safe.directory=*", *arguments],
        cwd=directory,
        env=env | {name: str(value) for name, value in variables.items()},
        input=stdin,
        capture_output=True,
        check=check,
    )


def git_diff(scratch, old, new, *options):
    """What git prints for the change from one tree to another. `scratch` is emptied."""
    store, work, ids = scratch / "store", scratch / "work", []
    git(scratch, "init", "-q", "--bare", store)
    for files in (old, new):
        plant(work, files)
        git(work, "add", "-Af", GIT_DIR=store, GIT_WORK_TREE=work)
        ids.append(git(store, "write-tree").stdout.strip())
        (store / "index").unlink(missing_ok=True)
        shutil.rmtree(work)
    diff = git(store, "diff", "--binary", *options, *ids).stdout
    shutil.rmtree(store)
    return diff


def git_apply(root, diff):
    """Whether git took it."""
    return git(root, "apply", "--whitespace=nowarn", stdin=diff, check=False).returncode == 0
