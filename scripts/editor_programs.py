"""A real VS Code for tests/applications: code-server, and a browser to drive. None is run here."""

import asyncio
import tempfile
from pathlib import Path

from scripts import debian_programs
from scripts.launchers import write_launcher
from scripts.pinned_programs import create_environment, fetch_from_npm
from tests.support.isolation import APPLICATIONS, APPLICATIONS_BIN
from tests.support.programs import TOOLS
from tests.support.vscode import NODE_MODULES

_CODE_SERVER = TOOLS / "code-server"
# The types are those of the oldest VS Code that the extension claims to run on.
_FROM_NPM = {
    "playwright-core": "1.55",
    "typescript": "5.9",
    "@types/node": "20",
    "@types/vscode": "1.100.0",
}


def install_missing() -> None:
    debian_programs.install_missing({"chromium": "chromium"})
    APPLICATIONS.mkdir(exist_ok=True)
    entry = _CODE_SERVER / "share/code-server/out/node/entry.js"
    with tempfile.TemporaryDirectory(dir=TOOLS) as cache:
        if not entry.exists():
            print("Installing from conda-forge: code-server", flush=True)
            asyncio.run(create_environment(_CODE_SERVER, ["code-server>=4.114"], Path(cache)))
        for package, version in _FROM_NPM.items():
            if not (NODE_MODULES / package).exists():
                print("Installing from npm:", package, flush=True)
                fetch_from_npm(f"{package}@{version}", NODE_MODULES.parent, Path(cache))
    # The package's own launcher splits arguments at spaces, and keeps extensions outside HOME.
    write_launcher(APPLICATIONS_BIN / "code-server", [_CODE_SERVER / "bin/node", entry], {})
