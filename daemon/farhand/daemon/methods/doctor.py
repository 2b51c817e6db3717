"""The doctor method: each step from the settings to a second call, with its time and its fix."""

import os
from collections.abc import Awaitable, Callable

import msgspec
import trio

from farhand.daemon.hosts.link import Fields, checked
from farhand.daemon.mutations.mutate import Change, mutate
from farhand.daemon.policy.policy import Access
from farhand.daemon.serving.exchange import Exchange
from farhand.daemon.serving.route import Route, open_route
from farhand.daemon.ssh.config import run_program
from farhand.protocol import requests
from farhand.protocol.errors import FarhandError

_FIXES = {
    "config": "correct the setting or file that is named",
    "unreachable": "make `ssh {host}` work: check the name, the network and the server",
    "host_key": "check the host's key with its owner, and correct known_hosts with `ssh-keygen -R`",
    "auth_required": "run `farhand login {host}` in a terminal, or add your key with `ssh-add`",
    "denied": "change that rule in policy.toml",
    "permission_denied": "use a directory that you may write to: farhand doctor -C DIR --write",
}


class _Offers(msgspec.Struct):
    shell: str
    rg: str | None
    fd: str | None
    state: str | None
    profile_problem: str | None


async def doctor(exchange: Exchange, request: requests.Doctor) -> Fields:
    examination = _Examination(exchange, request)
    await examination.run()
    exchange.host = exchange.host or request.host or ""
    return {"checks": examination.checks}


class _Examination:
    route: Route

    def __init__(self, exchange: Exchange, request: requests.Doctor) -> None:
        self.checks: list[Fields] = []
        self._exchange = exchange
        self._request = request

    def _note(
        self, name: str, detail: str, *, fix: str | None = None, ms: float | None = None
    ) -> None:
        self.checks.append(
            {"name": name, "ok": fix is None, "detail": detail, "fix": fix, "ms": ms}
        )

    async def run(self) -> None:
        steps: list[tuple[str, Callable[[], Awaitable[str]]]] = [
            ("config", self._config),
            ("policy", self._policy),
            ("ssh", self._ssh),
            ("resolve", self._resolve),
            ("connect", self._connect),
            ("offers", self._offers),
            ("reuse", self._reuse),
        ]
        for name, step in steps + [("write", self._write)] * self._request.write:
            started, position = trio.current_time(), len(self.checks)
            try:
                detail, fix = await step(), None
            except FarhandError as error:
                fix = _FIXES.get(error.code, "see the daemon's log").format(
                    host=self._exchange.host
                )
                detail = error.message
            self._note(name, detail, fix=fix, ms=1000 * (trio.current_time() - started))
            self.checks.insert(position, self.checks.pop())  # ahead of the step's own notes
            if fix is not None and name != "ssh":  # `local` needs none
                return
        if count := len(self._exchange.core.fences.standing):
            self._note("fences", f"{count} standing", fix="see `farhand fences`")

    async def _config(self) -> str:
        path = self._exchange.core.config_file.path
        host = self._exchange.caller.defaults().host
        return f"default host {host}; {path if os.path.exists(path) else 'no config file'}"

    async def _policy(self) -> str:
        policy = self._exchange.core.policy.file.current()
        return f"{len(policy.rule)} rules, mode {policy.mode}" if policy.rule else "no rules"

    async def _ssh(self) -> str:
        done = await run_program(["ssh", "-V"], self._exchange.caller.env)
        return done.stderr.decode(errors="replace").strip()

    async def _resolve(self) -> str:
        self.route = await open_route(self._exchange, self._request, Access.READ)
        return f"{self.route.host.name} is {self.route.host.account(sudo=self.route.sudo)}"

    async def _connect(self) -> str:
        fresh = self.route.host.current_link() is None
        link = await self.route.link()
        for phase, seconds in self.route.host.phases:
            self._note(f"  {phase}", "" if fresh else "when it was opened", ms=1000 * seconds)
        why = f": {link.reason}" if link.reason else ""
        return f"{'opened' if fresh else 'already open'}, transport {link.transport}{why}"

    async def _offers(self) -> str:
        offers = checked(await self.route.call("describe", {}), _Offers)
        if offers.profile_problem:
            fix = "repair the shell's start-up files, or set login_env = false in config.toml"
            self._note("login profile", offers.profile_problem, fix=fix)
        if offers.state is None:
            fix = (
                "make the home directory, /var/tmp or /tmp writable, so that writes can be settled"
            )
            self._note("private directory", "there is none", fix=fix)
        worker = (await self.route.link()).greeting.description
        return f"{worker}; {offers.shell}; rg {offers.rg or 'missing'}; fd {offers.fd or 'missing'}"

    async def _reuse(self) -> str:
        first = await self.route.link()
        await self.route.call("ping", {})
        if await self.route.link() is not first:
            raise FarhandError("unreachable", f"the connection did not last ({first.why_closed})")
        return "a second call used the same connection"

    async def _write(self) -> str:
        route = await open_route(self._exchange, self._request, Access.WRITE)
        path, content = f".farhand-doctor-{os.urandom(4).hex()}", os.urandom(8).hex()
        params = {"path": path, "content": content.encode(), "in_place": False}
        await mutate(route, Change("write", params, [path], if_version="absent"))
        try:
            page = await route.call(
                "read", {"path": path, "offset": 1, "limit": 1, "stream": False}
            )
        finally:
            with trio.CancelScope(deadline=trio.current_time() + 5, shield=True):
                removal = {"path": path, "recursive": False}
                await mutate(route, Change("remove", removal, [path], follows=False))
        if page.get("text") != content:
            raise FarhandError("io_error", f"{path} did not hold what was written")
        return "a file was written, read back and removed"
