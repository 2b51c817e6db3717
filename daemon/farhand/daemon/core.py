"""The state that all clients share."""

from collections import Counter
from typing import TYPE_CHECKING

import trio

from farhand.daemon import locations
from farhand.daemon.hosts.host import Services
from farhand.daemon.hosts.link import Link
from farhand.daemon.hosts.login import Gate
from farhand.daemon.hosts.pool import Pool
from farhand.daemon.mutations.fences import Fences
from farhand.daemon.mutations.journal import Journal
from farhand.daemon.mutations.locks import LockTable
from farhand.daemon.mutations.seen_versions import Place
from farhand.daemon.policy.policy import Policy
from farhand.daemon.policy.record import Record
from farhand.daemon.reloading import TomlFile
from farhand.daemon.settings import Config
from farhand.daemon.transports.ssh.prompts import Prompts
from farhand.worker.system.native import NativeSystem

if TYPE_CHECKING:
    from farhand.daemon.requests.exchange import Exchange


class Core:
    def __init__(self, socket_path: str, journal: Journal, tasks: trio.Nursery) -> None:
        self.socket_path = socket_path
        self.machine_id = NativeSystem().machine_id
        self.config_file = TomlFile(f"{locations.config_directory()}/config.toml", Config)
        self.prompts = Prompts(locations.state_directory(), socket_path)
        self.pool = Pool(Services(tasks, Gate(tasks), self.prompts, Config()))
        self.policy = Policy(self.pool)
        self.record = Record()
        self.journal = journal
        self.locks = LockTable()
        self.fences = Fences(journal, self.pool, socket_path)
        self.pool.services.on_link = self.fences.offer
        self.places: dict[tuple[object, ...], Place] = {}  # where a path led, if not to itself
        self.running: dict[Exchange, None] = {}
        self.watched: Counter[Link] = Counter()
        self.stopping = trio.Event()

    def config(self) -> Config:
        self.pool.services.config = config = self.config_file.current()
        return config
