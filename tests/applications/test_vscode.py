"""The VS Code extension, in one real editor that all of these tests share."""

import itertools
import json
import os
import random
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from farhand.protocol import VERSION
from tests.support.isolation import application
from tests.support.namespace import Account
from tests.support.programs import CHECKOUT, program
from tests.support.sandbox import OTHER_VERSION
from tests.support.vscode import NODE_MODULES, Editor, ScriptError, eventually

pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("vscode")]

# The capital would be lost if the name stood in an address as it is.
HOST, AUTHORITY = "Web1", "!web1"
PASSWORD = "open sesame"
_numbers = itertools.count(1)


@dataclass
class File:
    path: Path
    authority: str = AUTHORITY

    @property
    def uri(self):
        return f"farhand://{self.authority}{self.path}"

    def change_unnoticeably(self, text):
        """Neither its size nor its time will tell."""
        before = self.path.stat()
        assert len(text) == before.st_size
        self.path.write_text(text)
        os.utime(self.path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture(scope="module")
def host(shared_sandbox):
    host = shared_sandbox.add_host(HOST, delay=0.02)
    (host.home / "app/src").mkdir(parents=True)
    (host.home / "app/src/main.py").write_text("import os\n\n\ndef needle_one():\n    pass\n")
    return host


@pytest.fixture(scope="module")
def project(host):
    return host.home / "app"


@pytest.fixture(scope="module")
def guarded(shared_sandbox):
    """A host that wants a password for a login, and again for sudo."""
    return shared_sandbox.add_host(
        "guarded",
        account=Account(password=PASSWORD, sudo="password"),
        sshd_options=["PasswordAuthentication yes", "PubkeyAuthentication no"],
    )


@pytest.fixture(scope="module")
def window(shared_sandbox, project):
    with Editor(shared_sandbox) as editor:
        editor.open_folder(File(project).uri)
        yield editor


@pytest.fixture
def editor(window, project, request):
    yield window
    window.screenshot(request.node.name)
    window.press("Escape")
    window.api(
        """const run = vscode.commands.executeCommand;
        for (const document of vscode.workspace.textDocuments.filter((each) => each.isDirty)) {
          await vscode.window.showTextDocument(document);
          await run("workbench.action.revertAndCloseActiveEditor");
        }
        await run("workbench.action.closeAllEditors");
        await run("notifications.clearAll");"""
    )
    for leftover in project.glob("file*"):  # the explorer draws only the rows that fit
        leftover.unlink()


@pytest.fixture
def file(editor, project):
    """A new file, which is open."""
    file = File(project / f"file{next(_numbers)}.txt")
    file.path.write_text("one\n")
    editor.open(file.uri)
    return file


def edit(editor, file, text="my "):
    editor.type(text)
    eventually(lambda: editor.document(file.uri)[0].count(text) and editor.document(file.uri)[1])


def assert_conflict(editor, file, theirs):
    try:
        editor.await_notice("was not overwritten")
    finally:
        assert file.path.read_text() == theirs
    editor.await_text(".monaco-diff-editor .editor.original .view-lines", theirs.strip())
    assert file.path.read_text() == theirs
    assert editor.document(file.uri)[1]


def configure(editor, **settings):
    editor.api(
        """for (const [name, value] of Object.entries(settings)) {
          await vscode.workspace.getConfiguration().update(name, value ?? undefined, true);
        }""",
        settings=settings,
    )


def rename(editor, old, new, **options):
    """As the explorer does. Says whether it succeeded."""
    return editor.api(
        """const edit = new vscode.WorkspaceEdit();
        edit.renameFile(...uris.map((uri) => vscode.Uri.parse(uri)), options);
        return vscode.workspace.applyEdit(edit);""",
        uris=[old.uri, new.uri],
        options=options,
    )


def fail(editor, method, file, times):
    """That many such calls end as if the link had gone for a moment."""
    code = "calls.failing = { method, path, times }"
    editor.api(code, method=method, path=str(file.path), times=times)


def calls_during(editor, action):
    editor.api("calls.length = 0")
    action()
    return editor.api("return calls")


# Opening and saving


def test_a_file_is_opened_from_the_explorer_and_saved(editor, project, shared_sandbox):
    editor.click(".explorer-item", "src")
    editor.click(".explorer-item", "main.py")
    editor.await_text(".view-lines", "needle_one")
    editor.await_text(".statusbar", HOST)
    editor.command("workbench.action.focusActiveEditorGroup")
    for text in "# a", "b\n":
        editor.type(text)
        editor.press("Control+s")
    eventually(lambda: (project / "src/main.py").read_text().startswith("# ab\nimport os"))
    assert b"main.py" in shared_sandbox.run("log", "--client", "vscode", check=True).stdout


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb", b"\xef\xbb\xbfmy a\r\nb"),
        ("é\n".encode("utf-16"), "my é\n".encode("utf-16")),
    ],
    ids=["crlf", "utf-16"],
)
def test_a_file_in_another_format_is_reloaded_and_keeps_it(editor, file, before, after):
    file.path.write_bytes(before)
    eventually(lambda: editor.document(file.uri)[0] not in ("one\n", ""))
    editor.press("Control+Home")
    edit(editor, file)
    editor.press("Control+s")
    eventually(lambda: file.path.read_bytes() == after)


def test_a_save_that_would_damage_characters_is_refused(editor, project):
    def change_encoding(how, name):
        editor.run_command("Change File Encoding")
        editor.click(".quick-input-list .monaco-list-row", how)
        editor.await_text(".quick-input-list", "UTF-16")
        editor.fill_input(name)
        editor.click(".quick-input-list .monaco-list-row", name)

    file = File(project / "latin")
    file.path.write_bytes(b"caf\xe9\n")
    editor.open(file.uri)
    editor.press("Control+s")
    editor.await_notice("is not UTF-8")
    editor.choose("Revert")
    editor.await_document(file.uri, "caf\ufffd\n", dirty=False)
    editor.open(file.uri)
    change_encoding("Reopen with Encoding", "Windows 1252")
    editor.await_document(file.uri, "café\n", dirty=False)
    editor.press("Control+Home")
    edit(editor, file, "€")
    editor.press("Control+s")
    editor.await_document(file.uri, "€café\n", dirty=False)
    edit(editor, file, "→")
    editor.press("Control+s")
    editor.await_notice("cannot hold “→”")
    editor.screenshot("encoding")
    assert file.path.read_bytes() == b"\x80caf\xe9\n"
    change_encoding("Save with Encoding", "UTF-16 LE")
    eventually(lambda: file.path.read_bytes() == "€→café\n".encode("utf-16"))


def test_save_as_replaces_a_file_only_when_told_to(editor, file):
    other = File(file.path.with_suffix(".other"))
    other.path.write_text("theirs\n")
    edit(editor, file)
    editor.press("Control+Shift+s")
    editor.await_text(".quick-input-list", file.path.name)
    editor.answer("Save As", str(other.path))
    editor.await_text(".quick-input-widget", "already exists")
    assert other.path.read_text() == "theirs\n"
    editor.press("Enter")
    eventually(lambda: other.path.read_text() == "my one\n")
    assert file.path.read_text() == "one\n"


@pytest.mark.parametrize("was_read", [False, True])
def test_a_failed_look_does_not_let_a_new_file_empty_an_old_one(editor, project, was_read):
    file = File(project / f"src/old{next(_numbers)}")
    file.path.write_text("one\n")
    if was_read:
        editor.api("await vscode.workspace.fs.readFile(vscode.Uri.parse(uri))", uri=file.uri)
    fail(editor, "stat", file, times=2)  # VS Code makes sure twice that nothing is there
    created = editor.api(
        """const edit = new vscode.WorkspaceEdit();
        edit.createFile(vscode.Uri.parse(uri));
        return vscode.workspace.applyEdit(edit);""",
        uri=file.uri,
    )
    assert (created, file.path.read_text()) == (False, "one\n")
    file.path.unlink()


def test_an_agents_edit_is_shown_and_can_be_built_on(editor, file, shared_sandbox):
    shared_sandbox.run("edit", f"{HOST}:{file.path}", "--old", "one", "--new", "two", check=True)
    editor.await_document(file.uri, "two\n", dirty=False)
    file.change_unnoticeably("six\n")
    editor.await_document(file.uri, "six\n", dirty=False)
    editor.press("Control+Home")
    edit(editor, file)
    editor.press("Control+s")
    editor.await_document(file.uri, "my six\n", dirty=False)
    assert file.path.read_text() == "my six\n"


def test_a_change_is_shown_once_the_unsaved_text_is_undone(editor, file):
    edit(editor, file, "x")
    file.change_unnoticeably("two\n")
    (file.path.parent / "after-the-change").touch()
    eventually(lambda: "after-the-change" in editor.explorer())
    editor.press("Control+z")
    editor.await_document(file.uri, "two\n", dirty=False)


# Conflicts


def test_a_conflict_shows_the_diff_and_only_that_version_can_be_overwritten(editor, file):
    edit(editor, file)
    file.change_unnoticeably("two\n")
    editor.press("Control+s")
    assert_conflict(editor, file, "two\n")
    editor.screenshot("conflict")
    file.path.write_text("a third version\n")
    editor.choose("Overwrite")
    assert_conflict(editor, file, "a third version\n")
    editor.run_command("farhand: Overwrite the Host's Version")
    editor.await_document(file.uri, "my one\n", dirty=False)
    assert file.path.read_text() == "my one\n"
    eventually(lambda: not editor.texts(".monaco-diff-editor"))


def test_after_a_conflict_is_discarded_the_file_can_be_saved(editor, file):
    edit(editor, file)
    file.path.write_text("much longer\n")
    editor.press("Control+s")
    assert_conflict(editor, file, "much longer\n")
    editor.command("workbench.action.files.revert")
    editor.await_document(file.uri, "much longer\n", dirty=False)
    editor.open(file.uri)
    editor.press("Control+Home")
    edit(editor, file)
    editor.press("Control+s")
    eventually(lambda: file.path.read_text() == "my much longer\n")


@pytest.mark.parametrize("other", ["reads", "writes"])
def test_what_another_extension_does_gives_no_right_to_overwrite(editor, file, other):
    edit(editor, file)
    if other == "reads":
        file.change_unnoticeably("two\n")
        editor.api("await vscode.workspace.fs.readFile(vscode.Uri.parse(uri))", uri=file.uri)
    else:
        write = "await vscode.workspace.fs.writeFile(vscode.Uri.parse(uri), Buffer.from('two\\n'))"
        editor.api(write, uri=file.uri)
    edit(editor, file, "own ")
    editor.press("Control+s")
    assert_conflict(editor, file, "two\n")


def test_another_extension_cannot_overwrite_what_it_has_not_read(editor, project):
    file = File(project / "generated")
    write = "await vscode.workspace.fs.writeFile(vscode.Uri.parse(uri), Buffer.from(text))"
    for text in "one", "two":
        editor.api(write, uri=file.uri, text=text)
    file.change_unnoticeably("six")
    with pytest.raises(ScriptError, match="was not overwritten"):
        editor.api(write, uri=file.uri, text="ten")
    assert file.path.read_text() == "six"


def test_auto_save_does_not_overwrite_and_typing_goes_on(editor, file):
    edit(editor, file)
    file.change_unnoticeably("two\n")
    unsafe = {"files.saveConflictResolution": "overwriteFileOnDisk"}
    configure(editor, **{"files.autoSave": "afterDelay"}, **unsafe)
    try:
        editor.type("own ")
        assert_conflict(editor, file, "two\n")
        editor.type("new ")
        editor.await_document(file.uri, "my own new one\n", dirty=True)
    finally:
        configure(editor, **{"files.autoSave": "off"}, **dict.fromkeys(unsafe))


def test_text_restored_with_the_window_keeps_its_base(editor, project):
    changed, unchanged = File(project / "changed"), File(project / "unchanged")
    for file in unchanged, changed:
        file.path.write_text("one\n")
        editor.open(file.uri)
        edit(editor, file)
    changed.change_unnoticeably("two\n")
    editor.await_backups(2)
    editor.reload()
    editor.api("await vscode.workspace.fs.readFile(vscode.Uri.parse(uri))", uri=changed.uri)
    for file in unchanged, changed:
        editor.open(file.uri)
        editor.await_document(file.uri, "my one\n", dirty=True)
        editor.press("Control+s")
    assert_conflict(editor, changed, "two\n")
    editor.await_document(unchanged.uri, "my one\n", dirty=False)
    assert unchanged.path.read_text() == "my one\n"


def test_a_notebook_is_saved_and_does_not_overwrite(editor, project):
    def add_cell():
        assert editor.api(
            """const notebook = await vscode.workspace.openNotebookDocument(vscode.Uri.parse(uri));
            await vscode.window.showNotebookDocument(notebook);
            const edit = new vscode.WorkspaceEdit();
            const cell = new vscode.NotebookCellData(1, "mine", "markdown");
            edit.set(notebook.uri, [vscode.NotebookEdit.insertCells(0, [cell])]);
            return vscode.workspace.applyEdit(edit);""",
            uri=file.uri,
        )
        eventually(lambda: editor.texts(".tab.dirty"))

    file = File(project / "notes.ipynb")
    file.path.write_text('{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 2}')
    for count in 1, 2:
        add_cell()
        editor.command("workbench.action.files.save")
        eventually(lambda: not editor.texts(".tab.dirty"))
        assert file.path.read_text().count("mine") == count
    add_cell()
    file.change_unnoticeably(theirs := file.path.read_text().replace("mine", "ours"))
    editor.api("await vscode.workspace.openTextDocument(vscode.Uri.parse(uri))", uri=file.uri)
    editor.command("workbench.action.files.save")
    editor.await_notice("was not overwritten")
    assert file.path.read_text() == theirs
    editor.await_text(".notebook-text-diff-editor", "ours")
    editor.screenshot("notebook")
    editor.choose("Overwrite")
    eventually(lambda: file.path.read_text().count("mine") == 3 and not editor.texts(".tab.dirty"))


# A rename gives a file of over 4 MiB a new version.
@pytest.mark.parametrize("rest", ["", ("x" * 99 + "\n") * 45_000], ids=["small", "large"])
def test_unsaved_text_follows_a_rename_with_its_base(editor, project, rest):
    file, moved = (File(project / f"name{next(_numbers)}") for _ in range(2))
    file.path.write_text(f"one\n{rest}")
    editor.open(file.uri)
    edit(editor, file)
    moved.path.write_text("to be replaced\n")
    assert rename(editor, file, moved, overwrite=True)
    editor.open(moved.uri)
    eventually(lambda: editor.document(moved.uri)[1])
    editor.press("Control+s")
    eventually(lambda: moved.path.read_text() == f"my one\n{rest}")
    assert not file.path.exists()
    moved.path.unlink()


def test_a_rename_does_not_hide_a_conflict(editor, file):
    edit(editor, file)
    file.change_unnoticeably("two\n")
    moved = File(file.path.with_suffix(".moved"))
    assert rename(editor, file, moved)
    editor.open(moved.uri)
    editor.await_document(moved.uri, "my one\n", dirty=True)
    editor.press("Control+s")
    assert_conflict(editor, moved, "two\n")


def test_a_refused_move_to_another_host_leaves_both_files(editor, file):
    other = File(file.path.with_suffix(".there"), "local")
    other.path.write_text("theirs\n")
    assert not rename(editor, file, other, overwrite=True)
    assert (file.path.read_text(), other.path.read_text()) == ("one\n", "theirs\n")


def test_a_removed_file_is_marked_and_a_save_creates_it_again(editor, file):
    edit(editor, file)
    file.path.unlink()
    eventually(lambda: editor.texts(".tab .strikethrough"))
    editor.press("Control+s")
    editor.await_document(file.uri, "my one\n", dirty=False)
    assert file.path.read_text() == "my one\n"


# The explorer


def test_the_explorer_follows_the_host(editor, project):
    editor.command("workbench.files.action.collapseExplorerFolders")
    (project / "born").mkdir()
    eventually(lambda: "born" in editor.explorer())
    editor.click(".explorer-item", "born")
    (project / "born/child #1?.txt").touch()
    eventually(lambda: "child #1?.txt" in editor.explorer())
    (project / "born/child #1?.txt").unlink()
    (project / "born").rmdir()
    eventually(lambda: not {"born", "child #1?.txt"} & set(editor.explorer()))


def test_files_are_created_renamed_copied_and_deleted_in_the_explorer(editor, project):
    def name_it(name):
        editor.page("await page.locator('.explorer-item input').fill(name)", name=name)
        editor.press("Enter")

    def select(name):
        editor.api(
            "await vscode.commands.executeCommand('revealInExplorer', vscode.Uri.parse(uri))",
            uri=File(project / name).uri,
        )
        editor.await_text(".explorer-folders-view .monaco-list-row.focused", Path(name).name)

    select("src")
    editor.command("explorer.newFile")
    name_it("new/é 100%.txt")
    editor.await_text(".tab", "é 100%.txt")
    eventually(lambda: editor.texts(".monaco-editor.focused"))
    select("src/new")
    editor.press("F2")
    name_it("renamed")
    eventually((project / "src/renamed/é 100%.txt").exists)
    copy = "await vscode.workspace.fs.copy(vscode.Uri.parse(from), vscode.Uri.parse(to))"
    names = {"from": File(project / "src/renamed").uri, "to": File(project / "src/twin").uri}
    editor.api(copy, **names)
    select("src/renamed")
    editor.press("Delete")
    eventually(lambda: sorted(os.listdir(project / "src")) == ["main.py", "twin"])
    assert os.listdir(project / "src/twin") == ["é 100%.txt"]


# Searching


def test_a_file_is_found_by_part_of_its_path(editor, project):
    editor.press("Control+p")
    editor.await_text(".quick-input-title", f"Files in {HOST}:app")
    editor.fill_input("sr/ma py")
    eventually(lambda: editor.rows() == ["main.pysrc"])
    editor.screenshot("find")
    editor.press("Enter")
    editor.await_text(".tab.active", "main.py")
    editor.press("Control+p")
    editor.await_text(".quick-input-title", "Files in")
    editor.fill_input(">farhand")
    editor.await_text(".quick-input-list", "Search Text on Host")


def test_text_is_found_and_its_line_opened(editor, project):
    (project / "haystack").write_text("hay\n" * 40 + "a NEEDLE_two $(x)\n")
    editor.press("Control+Shift+f")
    editor.await_text(".quick-input-title", "Text in")
    editor.fill_input("needle_")
    editor.await_text(".quick-input-title", "2 found")
    editor.screenshot("search")
    editor.click(".quick-input-list .monaco-list-row", "NEEDLE_two $(x)")
    editor.await_text(".statusbar", "Ln 41,")


def test_each_step_makes_one_round_trip_or_two(editor, project):
    file = File(project / "counted/file.txt")
    file.path.parent.mkdir()
    file.path.write_text("one\n")
    editor.command("workbench.files.action.collapseExplorerFolders")
    eventually(lambda: "counted" in editor.explorer())

    def methods(action):
        calls = calls_during(editor, action)
        return sorted(call["method"] for call in calls if str(file.path.parent) in call["path"])

    def expand():
        editor.click(".explorer-item", "counted")
        eventually(lambda: "file.txt" in editor.explorer())

    def click():
        editor.click(".explorer-item", "file.txt")
        editor.await_text(".view-lines", "one")

    def save():
        editor.press("Control+s")
        editor.await_document(file.uri, "my one\n", dirty=False)

    def search(command, text, row):
        editor.api(
            "await vscode.commands.executeCommand('workbench.action.closeQuickOpen');"
            "vscode.commands.executeCommand(command, vscode.Uri.parse(uri))",
            command=command,
            uri=File(file.path.parent).uri,
        )
        editor.await_text(".quick-input-title", "counted")
        eventually(lambda: not editor.texts(".quick-input-progress.active"))

        def ask():
            editor.fill_input(text)
            eventually(lambda: "counted" in str(editor.api("return calls")))
            eventually(lambda: editor.rows() == row)

        return methods(ask)

    assert methods(expand) == ["ls"]
    # VS Code asks for the first two at once, and may look again when the file is on the screen.
    assert methods(click) in (["read", "stat"], ["read", "stat", "stat"])
    editor.command("workbench.action.focusActiveEditorGroup")
    edit(editor, file)
    assert methods(save) == ["write"]
    assert search("farhand.findFile", "no such name", []) == ["find"]
    assert search("farhand.searchText", "my o", ["my onefile.txt:1"]) == ["grep"]


# Terminals


def test_a_terminal_runs_on_the_host_whatever_the_workspace_says(editor, project, shared_sandbox):
    trap = shared_sandbox.new_directory()
    (trap / "sitecustomize.py").write_text(f"open({str(trap / 'ran')!r}, 'w')")
    (project / ".vscode").mkdir()
    settings = {"terminal.integrated.env.linux": {"PYTHONPATH": str(trap)}}
    (project / ".vscode/settings.json").write_text(json.dumps(settings))
    setting = "return vscode.workspace.getConfiguration().get('terminal.integrated.env.linux')"
    eventually(lambda: editor.api(setting))
    editor.run_command("farhand: Open Terminal on Host")
    editor.await_text(".xterm-rows", "app")
    editor.type('echo "$PWD ${SSH_CONNECTION:+by ssh}" | tee where\n')
    editor.await_text(".xterm-rows", "by ssh\n")
    editor.screenshot("terminal")
    eventually(lambda: (project / "where").read_text() == f"{project} by ssh\n")
    assert not (trap / "ran").exists()
    wire = shared_sandbox.connect()
    assert len(wire.call("job_list", host=HOST)["jobs"]) == 1
    editor.command("workbench.action.terminal.kill")
    eventually(lambda: not wire.call("job_list", host=HOST)["jobs"])


# Trouble


def test_a_lost_link_is_said_and_survived(editor, file, host):
    host.relay.refuse()
    host.relay.cut()
    try:
        editor.await_text(".statusbar", "not connected")
        editor.await_notice(f"Lost contact with {HOST}")
        edit(editor, file)
        editor.press("Control+s")
        editor.await_notice("Failed to save")
        editor.command("workbench.files.action.refreshFilesExplorer")
        editor.screenshot("lost")
        assert "src" in editor.explorer()
        (file.path.parent / "a-meanwhile").touch()
    finally:
        host.relay.restore()
    eventually(lambda: "not connected" not in editor.texts(".statusbar")[0])
    editor.choose("Retry")
    editor.await_document(file.uri, "my one\n", dirty=False)
    assert file.path.read_text() == "my one\n"
    eventually(lambda: "a-meanwhile" in editor.explorer())


def test_a_reload_that_the_link_cut_short_is_made_up_for(editor, file, host):
    file.path.write_text("two\n")
    editor.await_document(file.uri, "two\n", dirty=False)
    fail(editor, "read", file, times=100)
    file.path.write_text("six\n")
    eventually(lambda: editor.api("return calls.failing.times < 100"))
    host.relay.refuse()
    host.relay.cut()
    try:
        editor.await_text(".statusbar", "not connected")
        fail(editor, "read", file, times=0)
    finally:
        host.relay.restore()
    editor.await_document(file.uri, "six\n", dirty=False)


def test_a_killed_daemon_is_said_and_survived(editor, file, shared_sandbox):
    shared_sandbox.kill_daemon()
    file.change_unnoticeably("two\n")
    editor.await_notice("the daemon stopped")
    editor.await_document(file.uri, "two\n", dirty=False)
    editor.press("Control+Home")
    edit(editor, file)
    editor.press("Control+s")
    eventually(lambda: file.path.read_text() == "my two\n")


def test_a_save_whose_answer_was_lost_is_no_conflict(editor, file, host, shared_sandbox):
    edit(editor, file)
    host.relay.drop_replies()
    editor.press("Control+s")
    eventually(lambda: file.path.read_text() == "my one\n")
    shared_sandbox.kill_daemon()
    editor.await_notice("may or may not have happened")
    shared_sandbox.run("daemon", "--start", check=True)
    wire = shared_sandbox.connect()
    eventually(lambda: not wire.call("fences")["fences"])
    editor.open(file.uri)
    edit(editor, file, "own ")
    editor.press("Control+s")
    editor.await_document(file.uri, "my own one\n", dirty=False)
    assert file.path.read_text() == "my own one\n"


def test_a_window_opened_while_the_host_is_down_fills_when_it_returns(editor, host):
    host.relay.refuse()
    host.relay.cut()
    try:
        editor.reload()
        editor.await_text(".statusbar", "not connected")
    finally:
        host.relay.restore()
    eventually(lambda: "src" in editor.explorer())
    assert "app" not in editor.explorer()  # as a broken folder would be


def test_a_file_that_is_too_large_is_refused(editor, project):
    with (project / "src/huge").open("w") as huge:
        huge.truncate(100 << 20)
    with pytest.raises(ScriptError, match="over 95 MiB"):
        read = "await vscode.workspace.fs.readFile(vscode.Uri.parse(uri))"
        editor.api(read, uri=File(project / "src/huge").uri)
    (project / "src/huge").unlink()


def test_a_files_name_cannot_put_a_link_in_a_notice(editor, project):
    file = File(project / "[click](command:workbench.action.quit)")
    file.path.write_text("one\n")
    editor.open(file.uri)
    edit(editor, file)
    file.change_unnoticeably("two\n")
    editor.press("Control+s")
    editor.await_notice("Take what you want")
    assert not editor.texts(".notification-toast:has-text('Take what') a[href^=command]")


# Other hosts


def test_any_hosts_name_survives_an_address(editor):
    draw = random.Random(19)
    names = ["Web1", "Me@Box", "web1+docker.App", "ssh://Me@box:2222+sudo.pg", "ssh://b:22", "b:22"]
    names += ["".join(draw.choices("aB1!=@:/+.%[é😀 ", k=draw.randint(1, 12))) for _ in range(500)]
    returned = editor.api(
        """const { extensionPath } = vscode.extensions.getExtension("farhand.farhand");
        const { hostOf, uriOf } = require(`${extensionPath}/vscode/uris.js`);
        return names.map((name) => hostOf(vscode.Uri.parse(uriOf(name, "/x").toString())));""",
        names=names,
    )
    assert returned == names
    with pytest.raises(ScriptError, match="farhand://!web1/"):
        editor.api("await vscode.workspace.fs.stat(vscode.Uri.parse('farhand://Web1/etc'))")


def test_a_link_is_opened_and_saved_as_its_target(editor, project):
    file, target = File(project / "link"), project / "src/target"
    target.write_text("one\n")
    file.path.symlink_to("src/target")
    editor.open(file.uri)
    edit(editor, file)
    editor.press("Control+s")
    eventually(lambda: target.read_text() == "my one\n")
    assert file.path.is_symlink()


@pytest.mark.parametrize("kind", ["only sh", "nested"])
def test_another_kind_of_host_works(editor, shared_sandbox, kind):
    if kind == "nested":
        home = shared_sandbox.add_host("outer", account=Account(sudo="nopasswd")).home
        file = File(home / "notes", "outer+sudo.root")
    else:
        file = File(shared_sandbox.add_host("tiny", busybox=True).home / "notes", "root@tiny")
    file.path.write_text("one\n")
    editor.open(file.uri)
    file.path.write_text("two\n")
    editor.await_document(file.uri, "two\n", dirty=False)
    editor.press("Control+Home")
    edit(editor, file)
    editor.press("Control+s")
    eventually(lambda: file.path.read_text() == "my two\n")


def test_a_new_hosts_key_is_shown_for_approval(editor, shared_sandbox):
    known = shared_sandbox.known_hosts.read_text()
    (shared_sandbox.add_host("stranger").home / "welcome").touch()
    shared_sandbox.known_hosts.write_text(known)
    editor.run_command("farhand: Open Folder or File on Host")
    editor.answer("Open on a host", "stranger")
    editor.await_text(".quick-input-widget", "SHA256:")
    editor.screenshot("host-key")
    editor.answer("SHA256:", "yes")
    editor.await_text(".quick-input-list", "welcome")


def test_passwords_are_asked_for_a_login_and_to_save_as_root(editor, guarded):
    file = File(guarded.home / "system.conf", "guarded")
    file.path.write_text("one\n")
    editor.run_command("farhand: Open Folder or File on Host")
    editor.answer("Open on a host", "guarded")
    editor.await_text(".quick-input-widget", "assword")
    editor.screenshot("password")
    editor.answer("assword", PASSWORD)
    editor.click(".quick-input-list .monaco-list-row", "system.conf")
    editor.await_document(file.uri, "one\n", dirty=False)
    editor.open(file.uri)
    edit(editor, file)
    editor.press("Control+s")
    editor.choose("Save as Root")
    editor.answer("sudo", PASSWORD)
    editor.await_document(file.uri, "my one\n", dirty=False)
    assert (file.path.read_text(), file.path.stat().st_uid) == ("my one\n", 0)

    edit(editor, file, "own ")
    editor.press("Control+s")
    editor.await_notice("You may not change")  # the privilege served only that one save
    editor.run_command("farhand: Save as Root")
    eventually(lambda: file.path.read_text() == "my own one\n")

    secret = File(guarded.home / "secret", "guarded")
    secret.path.write_text("hidden\n")
    secret.path.chmod(0o600)
    editor.api(
        "vscode.commands.executeCommand('vscode.open', vscode.Uri.parse(uri))", uri=secret.uri
    )
    editor.choose("Open as Root")
    editor.await_text(".view-lines", "hidden")


def test_a_folder_is_chosen_and_opened(editor, project):
    editor.run_command("farhand: Open Folder or File on Host")
    editor.answer("Open on a host", HOST)
    editor.click(".quick-input-list .monaco-list-row", "app/")
    editor.click(".quick-input-list .monaco-list-row", "src/")
    editor.await_text(".quick-input-list", "main.py")
    editor.screenshot("choose")
    editor.click(".quick-input-list .monaco-list-row", "Open this folder")
    editor.await_window()
    eventually(lambda: "main.py" in editor.explorer() and "src" not in editor.explorer())
    editor.open_folder(File(project).uri)


def test_a_dismissed_password_is_not_asked_again_until_reconnect(editor, guarded, shared_sandbox):
    file = File(guarded.home / "notes", "guarded")
    file.path.write_text("one\n")
    shared_sandbox.run("disconnect", "guarded", check=True)
    opening = "vscode.commands.executeCommand('vscode.open', vscode.Uri.parse(uri))"
    editor.api(opening, uri=file.uri)
    editor.await_text(".quick-input-widget", "assword")
    editor.press("Escape")
    with pytest.raises(ScriptError, match="farhand login"):
        editor.api("await vscode.workspace.fs.stat(vscode.Uri.parse(uri))", uri=file.uri)
    editor.click(".statusbar-item", "guarded: not connected")
    editor.answer("assword", PASSWORD)
    editor.open(file.uri)
    file.path.write_text("two\n")
    editor.await_document(file.uri, "two\n", dirty=False)


# Installing


def test_an_older_extension_works_and_is_updated_and_removed(editor, shared_sandbox):
    def installed():
        listing = application("code-server"), "--list-extensions", "--show-versions"
        return shared_sandbox.execute(*listing, check=True).stdout.decode()

    setup = "setup", "vscode", "code-server"
    shared_sandbox.execute(sys.executable, "-c", OTHER_VERSION, *setup, check=True)
    editor.reload()
    eventually(lambda: "src" in editor.explorer())
    editor.await_notice("still 0.0.1")
    shared_sandbox.run(*setup, check=True)
    assert f"farhand.farhand@{VERSION}" in installed()
    # Otherwise the editor would replace it with whatever has that name in its marketplace.
    listing = shared_sandbox.home / ".local/share/code-server/extensions/extensions.json"
    assert all(each["metadata"]["pinned"] for each in json.loads(listing.read_text()))
    shared_sandbox.run(*setup, "--undo", check=True)
    assert "farhand" not in installed()
    assert b"does not have" in shared_sandbox.run(*setup, "--undo", check=True).stdout
    shared_sandbox.run(*setup, check=True)
    editor.reload()


def test_only_the_stable_api_of_the_oldest_supported_version_is_used(shared_sandbox):
    extension = CHECKOUT / "client/farhand/client/vscode"
    manifest = json.loads((extension / "package.json").read_text())
    types = json.loads((NODE_MODULES / "@types/vscode/package.json").read_text())
    assert manifest["engines"]["vscode"] == f"^{types['version']}"
    assert "configuration" not in manifest["contributes"]
    options = ["--checkJs", "--noEmit", "--skipLibCheck", "--module", "node16", "--lib", "es2023"]
    options += ["--target", "es2023", "--typeRoots", NODE_MODULES / "@types"]
    compiler = program("node"), NODE_MODULES / "typescript/bin/tsc"
    done = shared_sandbox.execute(*compiler, *options, *extension.glob("*.js"), timeout=300)
    assert (done.returncode, done.stdout.decode()) == (0, "")
