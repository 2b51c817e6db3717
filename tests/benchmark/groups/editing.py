"""What a person waits for in an editor, beside one round trip."""

from tests.benchmark.bench import FAR
from tests.benchmark.interfaces import by_nvim
from tests.benchmark.rows import Row
from tests.benchmark.timing import Contestant, race
from tests.support.lsp import Editor, at
from tests.support.policy import plant
from tests.support.programs import program

_TEXT = "def needle():\n    pass\n\n\nneedle()\n" + "# hay\n" * 200
_FILES = 50


def neovim(bench):
    """Neovim and a language server, at 40 ms"""
    host, in_nvim = bench.host(FAR), by_nvim(bench, bench.host(FAR))
    top = plant(bench.new_directory(), {f"m{number}.py": _TEXT for number in range(_FILES)})
    root, file = f"farhand://{host.name}{top}", top / "m0.py"
    editor = Editor.start(bench, f"{host.name}:{top}", program("pyright-langserver"), "--stdio")
    editor.initialize(root)
    editor.open(f"{root}/m0.py", _TEXT)

    def action(tool, path, rows, **params):
        params |= {"path": str(path)}
        return Contestant(lambda: in_nvim(tool, params), lambda shown: len(shown) == rows)

    lines = _TEXT.count("\n")
    contestants = {
        "stat": Contestant(lambda: bench.wire.call("stat", host=host.name, path=top), bool),
        "Open a file": action("read", file, lines),
        "Save it": action("write", file, lines, content=_TEXT),
        f"List {_FILES} files": action("ls", top, _FILES + 1),
        "Search their text": action("grep", top, _FILES, pattern="def needle"),
        "Offer them in the finder": action("find", top, _FILES),
        "Ask pyright for a definition, by `farhand lsp`": Contestant(
            lambda: editor.request("textDocument/definition", at(f"{root}/m0.py", 4, 1)),
            lambda places: places[0]["uri"] == f"{root}/m0.py",
        ),
    }
    times = race(contestants, bench.rounds(15))
    trip = times.pop("stat")
    for case, time in times.items():
        yield Row(case, time, "one round trip", trip, within=1.5)
