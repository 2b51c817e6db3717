"""Installing the extension for VS Code and its forks, through each editor's own command."""

import json
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from farhand.client.setup import installation
from farhand.protocol import VERSION
from farhand.protocol.errors import FarhandError

EDITORS = (
    *("code", "code-insiders", "code-oss", "codium", "code-server"),
    *("cursor", "windsurf", "positron", "kiro", "antigravity"),
)
_CLIENT = Path(__file__).parents[1]
_EXTENSION_ID = "farhand.farhand"
_EDITOR_SECONDS = 180


def set_up(editor: str | None, undo: bool) -> str:
    """`editor` is a command's name or path. Without one, every editor on PATH is set up."""
    programs = [path for name in ([editor] if editor else EDITORS) if (path := shutil.which(name))]
    if not programs:
        missing = f"there is no command {editor}" if editor else "no VS Code or fork is on PATH"
        raise FarhandError(
            "not_found", f"{missing}; give the path of its command: farhand setup vscode PATH"
        )
    # Not resolved, since a launcher such as snap's acts on the name that it is run by.
    programs = [str(Path(program).absolute()) for program in programs]
    lines, problems = [], []
    for program in programs:
        try:
            lines.append(_remove(program) if undo else _install(program))
        except FarhandError as error:
            problems.append(error.message)
    if problems:
        raise FarhandError("io_error", "\n".join([*problems, *lines]))
    hint = [] if undo else ['Try: "farhand: Open Folder or File on Host" in the command palette']
    return "\n".join([*lines, *hint])


def _install(program: str) -> str:
    with tempfile.TemporaryDirectory() as directory:
        package = Path(directory, "farhand.vsix")
        _pack(package)
        _run(program, "--install-extension", str(package), "--force")
    return f"Installed the extension in {program}"


def _remove(program: str) -> str:
    if _EXTENSION_ID not in _run(program, "--list-extensions").split():
        return f"{program} does not have the extension"
    _run(program, "--uninstall-extension", _EXTENSION_ID)
    return f"Removed the extension from {program}"


def _pack(package: Path) -> None:
    """The editor gets a whole copy, which outlasts an upgrade that moves this package's files."""
    manifest = json.loads((_CLIENT / "vscode/package.json").read_text("utf-8")) | {
        "version": VERSION,
        "main": "./vscode/extension.js",
        "farhandCommand": installation.command(),
    }
    with zipfile.ZipFile(package, "w", strict_timestamps=False) as archive:
        archive.writestr("extension/package.json", json.dumps(manifest, indent=2))
        for file in *_CLIENT.glob("vscode/*.js"), *_CLIENT.glob("javascript/*.js*"):
            archive.write(file, f"extension/{file.relative_to(_CLIENT)}")


def _run(*command: str) -> str:
    shown = " ".join(command[:2])
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_EDITOR_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FarhandError("io_error", f"`{shown}` failed: {error}") from error
    if done.returncode:
        reason = (done.stderr.strip() or done.stdout.strip())[-1000:]
        raise FarhandError("io_error", f"`{shown}` failed: {reason}")
    return done.stdout
