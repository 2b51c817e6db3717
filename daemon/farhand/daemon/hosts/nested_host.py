"""Hosts that are entered from another: by a step in the name, or by `via` and `enter`."""

import os
import shlex
from collections.abc import Mapping
from hashlib import sha256

from farhand.daemon.hosts.entering import CommandEntrance, EnterCommand, Entrance, Way
from farhand.daemon.hosts.host import Host
from farhand.daemon.hosts.link import Link
from farhand.daemon.hosts.login import Login, LoginContext
from farhand.daemon.hosts.privileges import Privileges
from farhand.daemon.hosts.workers import Services
from farhand.daemon.nested_names import ENGINE_VARIABLES, ENGINES, SUDO, Step
from farhand.daemon.settings import LOCAL, NamedHost


def engine_choice(parent: Host, callers_env: Mapping[str, str]) -> str:
    """Stands for the variables that choose an engine's server. Empty if none is set."""
    env = {**(callers_env if parent.name == LOCAL else {}), **parent.options.env}
    chosen = [f"{name}={env[name]}" for name in ENGINE_VARIABLES if env.get(name)]
    # Hashed, because an address can hold a secret and this is shown.
    return sha256(os.fsencode("\0".join(chosen))).hexdigest()[:8] if chosen else ""


class NestedHost(Host):
    """Without a `step`, it is entered by `options.enter`."""

    def __init__(
        self,
        name: str,
        parent: Host,
        step: Step | None,
        choice: str,
        options: NamedHost,
        services: Services,
    ) -> None:
        self.parent, self.step = parent, step
        outer, command = parent.account(sudo=False), None
        if step is not None and step.kind == SUDO:
            # Another user has the same files, and so the same fences and seen versions.
            endpoint, self._account = parent.endpoint, f"{outer} (sudo -u {step.target})"
        else:
            command = _enter_command(parent, step, options)
            # Other words may lead to another machine, where what was read or fenced here is void.
            endpoint = f"{outer} {shlex.join(command.words)}"
            endpoint = self._account = endpoint + (f" (engine {choice})" if step and choice else "")
        super().__init__(name, endpoint, options, services)
        login_env = options.login_env is not False
        way = Way(self.workers, self._account, options.python, parent.link, login_env)
        self._entrance: Entrance = (
            Privileges(way, step.target if step else None)
            if command is None
            else CommandEntrance(way, command, endpoint)
        )

    def attempts(self) -> list[Login]:
        return self._entrance.attempts()

    def current_link(self) -> Link | None:
        return self._entrance.current_link(None)

    def _own_account(self) -> str:
        return self._account

    async def _own_link(self, context: LoginContext) -> Link:
        return await self._entrance.link(context)


def _enter_command(parent: Host, step: Step | None, options: NamedHost) -> EnterCommand:
    kind, words = "enter", options.enter
    if step is not None:
        kind, words = step.kind, tuple(w.format(step.target) for w in ENGINES[step.kind].enter)
    return EnterCommand(
        kind,
        words,
        step.name_check() if step else "",
        parent.name,
        on_this_machine=parent.name == LOCAL,
        may_queue=step is None,
        env=lambda: parent.options.env,
    )
