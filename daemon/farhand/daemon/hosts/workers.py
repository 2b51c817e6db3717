"""The workers that run on one host, and keeping their links alive."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import structlog
import trio

from farhand.daemon.hosts.link import Link
from farhand.daemon.hosts.login import Gate
from farhand.daemon.settings import Config
from farhand.worker.contract import messages

_log = structlog.get_logger()


@dataclass
class Services:
    """What all hosts share."""

    tasks: trio.Nursery
    gate: Gate
    config: Config  # as last loaded without error
    on_link: Callable[[str, Link], None] = lambda account, link: None
    # Takes an entered host's endpoint, and a token that changes when its container is replaced.
    on_entry: Callable[[str, str, Link], None] = lambda endpoint, instance, link: None


def _owner() -> str:
    """A short name for this user on this machine, which outlasts a restart or a new network."""
    machine = Path("/etc/machine-id")
    identity = machine.read_bytes() if os.access(machine, os.R_OK) else b""
    return hashlib.sha256(identity + bytes(Path.home())).hexdigest()[:6]


class Workers:
    def __init__(self, host: str, services: Services) -> None:
        self.host = host
        self.services = services
        self.links: list[Link] = []  # all that are open, retired ones included

    def adopt(
        self,
        link: Link,
        first: Link,
        *,
        elevated: bool = False,
        local: bool = False,
        login_env: bool = False,
    ) -> None:
        """`first` is the link that the login made. Every worker takes its directories from it."""
        home, directory = first.greeting["home"], first.greeting["login_directory"]
        owner = _owner() if link is first else None
        settings = messages.Configure(home, directory, elevated, local, login_env, owner)
        link.greeting["home"], link.greeting["login_directory"] = home, directory
        settings.outer_homes = [carrier.greeting["home"] for carrier in link.carriers()]
        if link is not first and not elevated:
            link.run_beside(first)
            settings.round_trip = first.round_trip
        link.send(0, settings)
        self.links.append(link)
        self.services.tasks.start_soon(self._keep, link)

    async def _keep(self, link: Link) -> None:
        services = self.services
        await link.keep(lambda: (services.config.dead_after, services.config.idle_timeout))
        self.links.remove(link)
        _log.info("disconnected", host=self.host, transport=link.transport, why=link.why_closed)
