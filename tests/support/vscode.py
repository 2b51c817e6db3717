"""A real VS Code, which is code-server in Chromium, with farhand's extension installed.

with Editor(sandbox) as editor:
    editor.open_folder("farhand://box/srv/app")
    editor.open("farhand://box/srv/app/notes")
    editor.type("hello")
    editor.press("Control+s")
"""

import json
import os
import socket
import subprocess
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

from tests.support.isolation import APPLICATIONS, application
from tests.support.ports import reserve_port
from tests.support.programs import program
from tests.support.waiting import wait_until

NODE_MODULES = APPLICATIONS / "vscode/node_modules"
PATIENCE_SECONDS = 60
_PARTS = Path(__file__).with_name("vscode_parts")
_SETTINGS = {
    "chat.disableAIFeatures": True,
    "editor.quickSuggestions": {"other": "off"},
    "explorer.confirmDelete": False,
    "files.autoSave": "off",
    "terminal.integrated.gpuAcceleration": "off",  # so that its text is in the page
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}
_PROBE = {
    "name": "probe",
    "publisher": "tests",
    "version": "1.0.0",
    "engines": {"vscode": "^1.100.0"},
    "main": "./probe.js",
    "activationEvents": ["onStartupFinished"],
}


def eventually(predicate):
    return wait_until(predicate, PATIENCE_SECONDS)


class ScriptError(Exception):
    pass


def _evaluate(writer, reader, code, values):
    names = "".join(f"const {name} = {json.dumps(value)};" for name, value in values.items())
    writer.write(json.dumps(names + code) + "\n")
    writer.flush()
    reply = json.loads(reader.readline())
    if "error" in reply:
        raise ScriptError(reply["error"])
    return reply.get("value")


class Editor:
    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._directory = sandbox.new_directory("vscode")
        self._probe = None
        self._command = application("code-server")
        with ExitStack() as self._owned:
            self._install()
            self._start()
            self._owned = self._owned.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._owned.close()

    def _install(self):
        self._sandbox.run("setup", "vscode", self._command, check=True, timeout=240)
        with zipfile.ZipFile(package := self._directory / "probe.vsix", "w") as archive:
            archive.writestr("extension/package.json", json.dumps(_PROBE))
            archive.write(_PARTS / "probe.js", "extension/probe.js")
        self._sandbox.execute(self._command, "--install-extension", package, check=True)
        settings = self._sandbox.home / ".local/share/code-server/User/settings.json"
        settings.parent.mkdir(parents=True, exist_ok=True)
        settings.write_text(json.dumps(_SETTINGS))

    def _start(self):
        self._listener = self._owned.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.bind(str(self._directory / "probe"))
        self._listener.listen()
        self._listener.settimeout(2 * PATIENCE_SECONDS)
        port = self._owned.enter_context(reserve_port()).getsockname()[1]
        self._url = f"http://127.0.0.1:{port}/"
        options = ["--auth=none", f"--bind-addr=127.0.0.1:{port}", "--disable-telemetry"]
        options += ["--disable-update-check", "--disable-workspace-trust"]
        log = self._owned.enter_context((self._directory / "server.log").open("w"))
        server = self._run(
            self._command, *options, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        self._owned.callback(server.terminate)
        driver = _PARTS / "browser.js", NODE_MODULES / "playwright-core", program("chromium")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._browser = self._run(program("node"), *driver, str(PATIENCE_SECONDS), **pipes)
        eventually(lambda: _accepts(port))

    def _run(self, *command, **streams):
        env = self._sandbox.environment({"PROBE_SOCKET": self._directory / "probe"})
        process = subprocess.Popen(command, env=env, cwd=self._sandbox.home, text=True, **streams)
        return self._owned.enter_context(process)

    # Scripts. Each keyword becomes a constant in the code, which is the body of an async function.

    def page(self, code, **values):
        """Run `code` with Playwright's `page`."""
        return _evaluate(self._browser.stdin, self._browser.stdout, code, values)

    def api(self, code, **values):
        """Run `code` as another extension would, with `vscode`, `require` and farhand's `calls`."""
        return _evaluate(self._probe, self._probe, code, values)

    # The window

    def open_folder(self, uri):
        self.page("await page.goto(url)", url=f"{self._url}?folder={quote(uri, safe='')}")
        self.await_window()

    def await_window(self):
        """Wait for a window that has been opened or reloaded to start its extensions."""
        connection = self._owned.enter_context(self._listener.accept()[0])
        connection.settimeout(PATIENCE_SECONDS)
        self._probe = self._owned.enter_context(connection.makefile("rw"))

    def reload(self):
        self.page("await page.reload()")
        self.await_window()

    def await_backups(self, count):
        """Wait until VS Code has stored that many unsaved texts, which it does after a delay."""
        data = self._sandbox.home / ".local/share/code-server"
        eventually(lambda: sum(path.is_file() for path in data.glob("**/Backups/**/*")) >= count)

    def screenshot(self, name):
        """Kept only if SCREENSHOTS names a directory, which must be outside /tmp and /home."""
        if directory := os.environ.get("SCREENSHOTS"):
            self.page("await page.screenshot({ path })", path=f"{directory}/{name}.png")

    # What a person does

    def press(self, *keys):
        self.page("for (const key of keys) await page.keyboard.press(key)", keys=keys)

    def type(self, text):
        self.page("await page.keyboard.type(text)", text=text)

    def click(self, selector, text, button="left"):
        code = "await page.locator(selector, { hasText: text }).first().click({ button })"
        self.page(code, selector=selector, text=text, button=button)

    def choose(self, button):
        """Press a notification's button."""
        self.click(".notification-toast .monaco-button", button)

    def fill_input(self, text):
        self.page("await page.locator('.quick-input-box input').fill(text)", text=text)

    def answer(self, question, text):
        self.await_text(".quick-input-widget", question)
        self.fill_input(text)
        self.press("Enter")

    def run_command(self, title):
        self.press("F1")
        self.fill_input(f">{title}")
        self.click(".quick-input-list .monaco-list-row", title)

    def command(self, name):
        self.api("await vscode.commands.executeCommand(name)", name=name)

    def open(self, uri):
        code = "await vscode.window.showTextDocument(vscode.Uri.parse(uri), { preview: false })"
        self.api(code, uri=uri)
        self.command("workbench.action.focusActiveEditorGroup")

    # What a person sees

    def texts(self, selector):
        code = "return page.locator(selector).filter({ visible: true }).allInnerTexts()"
        return [text.replace("\xa0", " ") for text in self.page(code, selector=selector)]

    def await_text(self, selector, text):
        eventually(lambda: any(text in each for each in self.texts(selector)))

    def await_notice(self, text):
        self.await_text(".notification-toast", text)

    def rows(self):
        """Those of the quick pick."""
        return self.texts(".quick-input-list .monaco-list-row")

    def explorer(self):
        return self.texts(".explorer-folders-view .label-name")

    def document(self, uri):
        """The text of an open file and whether it is unsaved, or None."""
        return self.api(
            """const same = (each) => each.uri.toString() === vscode.Uri.parse(uri).toString();
            const found = vscode.workspace.textDocuments.find(same);
            return found && [found.getText(), found.isDirty];""",
            uri=uri,
        )

    def await_document(self, uri, text, *, dirty):
        with suppress(AssertionError):
            eventually(lambda: self.document(uri) == [text, dirty])
        assert self.document(uri) == [text, dirty]


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
