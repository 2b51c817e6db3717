"""What the tests of the history share."""

import os
import stat


def tree(root):
    """All that an undo must bring back: each name with its kind, mode and content."""
    found = {}
    for directory, directories, files in os.walk(root):
        for path in (os.path.join(directory, name) for name in directories + files):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, root)] = oct(mode), content
    return found


def store_in(home):
    return home / ".local/state/farhand/history"


def stored_bytes(home):
    return b"".join(path.read_bytes() for path in store_in(home).rglob("*") if path.is_file())


def reasons(result):
    """Why each file is not covered, by its name."""
    return {os.path.basename(row["path"]): row["reason"] for row in result["uncovered"]}
