"""Time the extension in a real VS Code over a 40 ms link: python -m tests.applications.time_vscode

Each step is timed from inside the editor. "Waiting" is the part of it in which a call to the daemon
was under way, and the rest is VS Code's own.
"""

import statistics

from tests.support.isolation import isolated_sandbox
from tests.support.vscode import Editor

_ROUNDS = 9
_SIZES = {"small": (10, 20), "large": (1000, 20_000), "huge": (10_000, 200_000)}  # files, lines
_STEP = """
const run = vscode.commands.executeCommand;
const [folder, file] = [directory, `${directory}/file.txt`].map((each) => vscode.Uri.parse(each));
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const answered = async (method) => {
  while (!calls.some((call) => call.method === method && call.ended)) await sleep(1);
};
async function timed(action) {
  await sleep(500);
  calls.length = 0;
  const started = performance.now();
  await action();
  const ended = performance.now();
  let [waiting, reached] = [0, started];
  for (const call of calls) {
    const until = call.ended ?? reached;
    waiting += Math.max(0, until - Math.max(reached, call.started));
    reached = Math.max(reached, until);
  }
  return [ended - started, waiting, calls.map((call) => call.method).join(" ")];
}
const times = {};
times.list = await timed(() => vscode.workspace.fs.readDirectory(folder));
times.open = await timed(() => run("vscode.open", file));
const editor = vscode.window.activeTextEditor;
await editor.edit((edit) => edit.insert(new vscode.Position(0, 0), "needle"));
times.save = await timed(() => editor.document.save());
editor.selection = new vscode.Selection(0, 0, 0, 6);
for (const [command, method] of [["searchText", "grep"], ["findFile", "find"]]) {
  times[method] = await timed(() => (run(`farhand.${command}`, folder), answered(method)));
  await run("workbench.action.closeQuickOpen");
}
await run("workbench.action.closeAllEditors");
return times;
"""


def _fill(directory, files, lines):
    directory.mkdir()
    for number in range(files):
        (directory / f"other{number}").write_text("hay\n")
    (directory / "file.txt").write_text("".join(f"line {n:19}\n" for n in range(lines)))


def main():
    with isolated_sandbox() as sandbox, Editor(sandbox) as editor:
        home = sandbox.add_host("box", delay=0.02).home
        (home / "empty").mkdir()
        editor.open_folder(f"farhand://box{home}/empty")
        for size, (files, lines) in _SIZES.items():
            rounds = []
            for number in range(_ROUNDS):
                _fill(directory := home / f"{size}{number}", files, lines)
                rounds.append(editor.api(_STEP, directory=f"farhand://box{directory}"))
            print(f"{files:,} files, and one of {25 * lines:,} bytes; medians of {_ROUNDS}")
            for step in rounds[0]:
                whole, waiting, calls = zip(*(each[step] for each in rounds), strict=True)
                whole, waiting = statistics.median(whole), statistics.median(waiting)
                print(f"  {step:5}{whole:6.0f} ms, {waiting:4.0f} waiting: {calls[-1]}", flush=True)


if __name__ == "__main__":
    main()
