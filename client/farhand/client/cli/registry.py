"""Finds the commands. Each is the `COMMAND` of the module of its name in `commands`."""

import os

from farhand.client.cli.command import Command

_FILES = os.listdir(os.path.join(os.path.dirname(__file__), "commands"))
NAMES = sorted(file[:-3] for file in _FILES if file.endswith(".py") and file[0].isalpha())


def load(name: str) -> Command:
    command: Command = __import__(f"{__package__}.commands.{name}", fromlist=["COMMAND"]).COMMAND
    return command
