from contextlib import closing
from pathlib import Path

import pytest
import trio
import trio.testing

from farhand.daemon import locations
from farhand.daemon.core import Core
from farhand.daemon.hosts import sender
from farhand.daemon.mutations.journal import Journal
from tests.support.simulation import Simulation


async def _at_once(function):
    """In place of a thread, which the virtual clock would not wait for."""
    return function()


@pytest.fixture
async def simulation(nursery, tmp_path, monkeypatch):
    """pytest-trio uses `autojump_clock` only if the test itself names it too."""
    assert isinstance(trio.lowlevel.current_clock(), trio.testing.MockClock)
    for variable in ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    for directory in (locations.config_directory(), locations.record_directory()):
        Path(directory).mkdir(parents=True)
    monkeypatch.setattr(sender, "in_thread", _at_once)
    with closing(Journal(str(tmp_path / "journal.sqlite"))) as journal:
        yield Simulation(Core(str(tmp_path / "socket"), journal, nursery), nursery)
