"""The state that all clients share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import trio

from farhand.daemon import locations
from farhand.daemon.hosts.forward import Forward
from farhand.daemon.hosts.link import Link
from farhand.daemon.hosts.login import Gate
from farhand.daemon.hosts.pool import Pool
from farhand.daemon.hosts.workers import Services
from farhand.daemon.mutations.fences import Fences
from farhand.daemon.mutations.journal import Journal
from farhand.daemon.mutations.locks import LockTable
from farhand.daemon.mutations.replaced import note_entry
from farhand.daemon.policy.policy import Policy
from farhand.daemon.policy.record import Record
from farhand.daemon.reloading import TomlFile
from farhand.daemon.settings import Config
from farhand.daemon.transports.ssh.prompts import Prompts
from farhand.protocol.results import Report
from farhand.worker.contract.files import own_machine_id
from farhand.worker.contract.messages import FileKey


class Core:
    def __init__(self, socket_path: str, journal: Journal, tasks: trio.Nursery) -> None:
        self.socket_path = socket_path
        self.machine_id = own_machine_id()
        self.config_file = TomlFile(f"{locations.config_directory()}/config.toml", Config)
        self.prompts = Prompts(socket_path)
        self.pool = Pool(Services(tasks, Gate(tasks), Config()), self.prompts)
        self.policy = Policy(self.pool, socket_path)
        self.record = Record(locations.spare_record(socket_path))
        self.journal = journal
        self.locks = LockTable()
        self.fences = Fences(journal, self.pool, socket_path)
        self.pool.services.on_link = self.fences.offer
        self.pool.services.on_entry = partial(note_entry, journal, self.fences)
        self.known_files: dict[tuple[object, ...], FileKey] = {}  # for paths that lead elsewhere
        self.running: dict[object, Callable[[], Report]] = {}  # each call, and its summary
        # Each link's watches, with the policy that each was judged by.
        self.watched: dict[Link, dict[trio.CancelScope, object]] = {}
        # By the host's name, the ssh config that defines it, and its port.
        self.forwards: dict[tuple[str, str | None, int], Forward[Any]] = {}
        self.stopping = trio.Event()

    def config(self) -> Config:
        self.pool.services.config = config = self.config_file.current()
        return config
