"""Names for programs that live under .tools."""

import shlex
from pathlib import Path


def link(name: Path, target: Path) -> None:
    _clear(name)
    name.symlink_to(target)


def write_launcher(name: Path, command: list[Path], env: dict[str, str]) -> None:
    """For a program that needs an interpreter or variables to run from where it is."""
    _clear(name)
    exports = "".join(f"export {key}={shlex.quote(value)}\n" for key, value in env.items())
    name.write_text(f'#!/bin/sh\n{exports}exec {shlex.join(map(str, command))} "$@"\n')
    name.chmod(0o755)


def _clear(name: Path) -> None:
    name.parent.mkdir(parents=True, exist_ok=True)
    name.unlink(missing_ok=True)
