"""A small call of each tool, with a check that suits the answer of any interface or peer."""

import re

from tests.benchmark.timing import Contestant

TOOLS = ("bash", "read", "write", "edit", "find", "grep", "ls")
_MARKS = [f"mark{number:02}" for number in range(64)]
TEXT = "".join(f"{mark} ".ljust(63, "-") + "\n" for mark in _MARKS)  # 4 KB


def small_call(bench, tool, perform):
    """A contestant that does `perform(tool, params)` on files of its own.

    `params` are the protocol's. `tool` may also be `create`, a write to a path never seen.
    """
    directory = bench.new_directory()
    if tool in ("write", "create", "edit"):
        return _Mutation(directory, tool, perform).contestant()
    file = directory / "text"
    file.write_text(TEXT)
    for mark in _MARKS[:20]:
        (directory / f"{mark}.txt").touch()
    params, expected = {
        # The quotes keep an echo of the command itself from passing for its output.
        "bash": ({"command": "echo 'mark'00"}, _MARKS[:1]),
        "read": ({"path": str(file)}, _MARKS),
        "find": ({"pattern": "*1?.txt", "path": str(directory)}, _MARKS[10:20]),
        "grep": ({"pattern": "k2[0-9]", "path": str(directory)}, _MARKS[20:30]),
        "ls": ({"path": str(directory)}, _MARKS[:20]),
    }[tool]
    return Contestant(lambda: perform(tool, params), lambda answer: _marks(answer) == expected)


def _marks(answer):
    return list(dict.fromkeys(re.findall(r"mark\d\d", str(answer))))


class _Mutation:
    """Each call advances a counter in the file's first line."""

    def __init__(self, directory, tool, perform):
        self.file, self.tool, self.perform = directory / "text", tool, perform
        self.count = 0
        if tool == "edit":
            self.file.write_text(self.content())

    def contestant(self):
        return Contestant(self.run, self.is_right, self.advance)

    def is_right(self, _):
        return self.file.exists() and self.file.read_text() == self.content()

    def content(self):
        return f"count {self.count};\n{TEXT}"

    def advance(self):
        self.count += 1
        if self.tool == "create":
            self.file = self.file.with_name(f"text{self.count}")

    def run(self):
        if self.tool != "edit":
            return self.perform("write", {"path": str(self.file), "content": self.content()})
        edit = {"old_text": f"count {self.count - 1};", "new_text": f"count {self.count};"}
        return self.perform("edit", {"path": str(self.file), "edits": [edit]})
