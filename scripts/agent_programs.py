"""The coding agents that tests/applications drives, from npm, kept in .tools. None is run here."""

import platform
import tempfile
from pathlib import Path

from scripts.launchers import write_launcher
from scripts.pinned_programs import NODE, fetch_from_npm
from tests.support.isolation import APPLICATIONS, APPLICATIONS_BIN
from tests.support.programs import PINNED_BIN, TOOLS

_CPU = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
# Each agent's package, its interpreter if it needs one, and its program within node_modules.
AGENTS = {
    "claude": (
        "@anthropic-ai/claude-code@2.1.358",
        [],
        f"@anthropic-ai/claude-code-linux-{_CPU}/claude",
    ),
    "codex": ("@openai/codex@0.177.4", [NODE], ".bin/codex"),
    "opencode": ("opencode-ai@1.19.5", [], f"opencode-linux-{_CPU}/bin/opencode"),
    "gemini": ("@google/gemini-cli@0.72.0", [NODE], ".bin/gemini"),
}


def install_missing() -> None:
    for name, (package, interpreter, file) in AGENTS.items():
        prefix = APPLICATIONS / package.rpartition("/")[2]
        if not prefix.exists():
            _install(package, prefix)
        write_launcher(APPLICATIONS_BIN / name, [*interpreter, prefix / "node_modules" / file], {})
    write_launcher(APPLICATIONS_BIN / "pi", [PINNED_BIN / "pi"], {})


def _install(package: str, prefix: Path) -> None:
    print("Installing from npm:", package, flush=True)
    APPLICATIONS.mkdir(exist_ok=True)
    # The directory gets its name last, so that an interrupted installation is never used.
    with tempfile.TemporaryDirectory(dir=TOOLS) as temporary:
        fetch_from_npm(package, Path(temporary, "prefix"), Path(temporary))
        Path(temporary, "prefix").rename(prefix)
