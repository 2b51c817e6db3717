"""Programs in versions that the distribution lacks, from conda-forge and npm, kept in .tools."""

import asyncio
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.launchers import link, write_launcher
from tests.support.programs import PINNED_BIN, TOOLS, locate

PI_PACKAGE = "@earendil-works/pi-coding-agent@1.11.0"
PYRIGHT_PACKAGE = "pyright@1.1.414"
CONDA_CLIENT = "py-rattler>=0.30,<0.31"
NODE = TOOLS / "current/bin/node"
_PI_SCRIPT = TOOLS / "npm/node_modules/.bin/pi"
# The name of a free-threaded build ends in "t", as in "cp314t".
_WITH_GIL = r"python_abi[build='^.*_cp\d+$']"

# Each environment's packages, and the programs that it provides with their names in its bin.
ENVIRONMENTS = {
    "current": (
        ["nvim>=0.11", "ripgrep>=14", "nodejs>=22.19"],
        {"nvim-current": "nvim", "rg-current": "rg", "node": "node"},
    ),
    "language-servers": (["python-lsp-server-base", "pyflakes"], {"pylsp": "pylsp"}),
    "openssh": (["openssh>=10.1"], {"ssh-current": "ssh", "sshd-current": "sshd"}),
    "python3.8": (["python=3.8"], {"python3.8": "python3.8"}),
    "python3.11": (["python=3.11"], {"python3.11": "python3.11"}),
    "python3.14": (["python=3.14", _WITH_GIL], {"python3.14": "python3.14"}),
    # The solver takes the highest version. It cannot take a pre-release, because those depend on
    # a package that conda-forge keeps in another channel. With pip, this one can run the suite.
    "python-newest": (["python", _WITH_GIL, "pip"], {"python-newest": "python3"}),
    # Debian's would add themselves to every login on the machine, through /etc/profile.d.
    "shell-functions": (["micromamba", "lmod"], {"micromamba": "micromamba"}),
}


def install_missing() -> None:
    with tempfile.TemporaryDirectory(dir=TOOLS) as cache:
        for environment, (packages, programs) in ENVIRONMENTS.items():
            if not all(map(locate, programs)):
                print("Installing from conda-forge:", *packages, flush=True)
                asyncio.run(create_environment(TOOLS / environment, packages, Path(cache)))
                for name, file in programs.items():
                    link(PINNED_BIN / name, TOOLS / environment / "bin" / file)
        if not (locate("pi") and _PI_SCRIPT.exists()):
            print("Installing from npm:", PI_PACKAGE, flush=True)
            install_from_npm(PI_PACKAGE, TOOLS / "npm", "pi", Path(cache))
        if not (TOOLS / "pyright/node_modules/.bin/pyright-langserver").exists():
            print("Installing from npm:", PYRIGHT_PACKAGE, flush=True)
            install_from_npm(PYRIGHT_PACKAGE, TOOLS / "pyright", "pyright-langserver", Path(cache))


async def create_environment(prefix: Path, packages: list[str], cache: Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", CONDA_CLIENT], check=True)
    importlib.invalidate_caches()
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


def install_from_npm(package: str, prefix: Path, name: str, cache: Path) -> None:
    """Install `package` under `prefix`, and give its program `name` a launcher."""
    fetch_from_npm(package, prefix, cache)
    write_launcher(PINNED_BIN / name, [NODE, prefix / "node_modules/.bin" / name], {})


def fetch_from_npm(package: str, prefix: Path, cache: Path) -> None:
    """Unpack `package` and its dependencies under `prefix`, running none of their scripts."""
    node_bin = NODE.parent
    options = [f"--prefix={prefix}", f"--cache={cache / 'npm'}", "--ignore-scripts"]
    options += ["--no-audit", "--no-fund", "--no-update-notifier"]
    env = os.environ | {"PATH": f"{node_bin}:{os.environ['PATH']}"}
    subprocess.run([node_bin / "npm", "install", *options, package], env=env, check=True)
