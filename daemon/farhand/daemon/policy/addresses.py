"""Telling when two names are one host, by the ssh config and DNS. The host itself has no say."""

import ipaddress
import socket
from contextlib import suppress
from fnmatch import fnmatchcase

import trio

from farhand.daemon.host_urls import bare_name, join_url, split_url
from farhand.daemon.hosts.host import Host
from farhand.daemon.hosts.login import CONNECT_SECONDS, LoginContext
from farhand.daemon.hosts.pool import Pool, resolve_in_time
from farhand.daemon.nested_names import Step
from farhand.daemon.nurseries import open_nursery_with_one_error
from farhand.daemon.reloading import Signature
from farhand.daemon.settings import LOCAL, host_name
from farhand.daemon.transports.ssh.config import Refused, Resolved
from farhand.protocol.errors import FarhandError

Addresses = frozenset[tuple[str, str]]  # each a name or IP address, and a port
FRESH_SECONDS = 300
_PARALLEL = 16
_UNKNOWN = "?"  # stands for the address of a name that DNS gave no answer for
_OWN_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # where a connection to each goes


def matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name.lower(), pattern.lower())


async def _addresses(resolved: Resolved) -> Addresses:
    name = resolved.get("hostname").lower()
    names = {name.rstrip(".")}
    # Behind a proxy a name means nothing to our DNS, but 127.1 is still 127.0.0.1.
    flags = socket.AI_NUMERICHOST if resolved.proxy else 0
    try:
        with trio.fail_after(CONNECT_SECONDS):
            answers = await trio.socket.getaddrinfo(name, 0, type=socket.SOCK_STREAM, flags=flags)
    except (trio.TooSlowError, OSError, UnicodeError) as error:
        answers = []
        if isinstance(error, trio.TooSlowError) or error.args[0] == socket.EAI_AGAIN:
            names.add(_UNKNOWN)
    for *_, (text, *_) in answers:
        address = ipaddress.ip_address(text)
        plain = str(getattr(address, "ipv4_mapped", None) or address)
        names.add(_OWN_ADDRESS.get(plain, plain))
    return frozenset((each, resolved.get("port")) for each in names)


def _overlap(own: Addresses, named: Addresses, pattern: str) -> bool:
    if any(address != _UNKNOWN for address, _ in own & named):
        return True
    ports = {port for _, port in own} & {port for _, port in named}
    if any((_UNKNOWN, port) in own | named for port in ports):
        raise FarhandError(
            "denied", f"DNS gave no answer, so the policy cannot tell if this host is {pattern}"
        )
    return False


class AddressBook:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._known: dict[tuple[str, str | None], tuple[Signature, float, Addresses]] = {}
        self._limiter = trio.CapacityLimiter(_PARALLEL)
        self._lock = trio.Lock()

    async def matching(self, patterns: set[str], host: Host, context: LoginContext) -> set[str]:
        """Those patterns that name `host`, or another name for its address and port.

        To enter a host is to run a command on its parent, so the parent's rules hold beneath it.
        """
        if host.parent is not None:
            by_name = {pattern for pattern in patterns if matches(host.name, pattern)}
            return by_name | await self.matching_beneath(patterns, host.parent, host.step, context)
        if (resolved := self._pool.ssh_settings(host)) is None:
            return {pattern for pattern in patterns if matches(LOCAL, pattern)}
        bare, user = bare_name(host.name), resolved.get("user")
        names = (bare, f"{user}@{bare}", resolved.get("hostname"))
        matched = {p for p in patterns if p != LOCAL and any(matches(name, p) for name in names)}
        if others := patterns - matched - {LOCAL}:
            own = await _addresses(resolved)
            matched |= {p for p in others if any(matches(address, p) for address, _ in own)}
            for pattern in others - matched:
                if self._is_for_nested_hosts(pattern, context):
                    continue  # `Host web*` would give it the address of its parent
                destination, port = split_url(pattern)
                wanted_user, _, wanted = destination.rpartition("@")
                wanted = join_url(wanted, port) if port else wanted
                if matches(user, wanted_user or "*") and _overlap(
                    own, await self._addresses_of(wanted, context), pattern
                ):
                    matched.add(pattern)
        return matched

    async def matching_beneath(
        self, patterns: set[str], parent: Host, step: Step | None, context: LoginContext
    ) -> set[str]:
        """Those patterns that name `parent`, or that end in `step` after any name for it."""
        outer_parts = {
            pattern: outer
            for pattern in patterns
            for outer, _, last in [pattern.rpartition("+")]
            if outer and step and matches(str(step), f"+{last}")
        }
        outer = await self.matching(patterns | set(outer_parts.values()), parent, context)
        return {p for p in patterns if p in outer or outer_parts.get(p) in outer}

    def _is_for_nested_hosts(self, pattern: str, context: LoginContext) -> bool:
        files = self._pool.config_files(context.ssh_config)
        aliases = [name for name in (*files.names(), *files.patterns()) if "+" in name]
        name = bare_name(pattern)
        return "+" in name and not any(matches(a, name) or matches(name, a) for a in aliases)

    async def _addresses_of(self, pattern: str, context: LoginContext) -> Addresses:
        files = self._pool.config_files(context.ssh_config)
        async with self._lock:
            key, signature = (pattern, context.ssh_config), files.signature()
            known = self._known.get(key)
            if not known or known[0] != signature or trio.current_time() > known[1]:
                names = {name for name in files.names() if matches(name, pattern)}
                addresses = await self._look_up(names, pattern, files.patterns(), context)
                seconds = 0 if any(a == _UNKNOWN for a, _ in addresses) else FRESH_SECONDS
                known = self._known[key] = signature, trio.current_time() + seconds, addresses
        return known[2]

    async def _look_up(
        self, names: set[str], pattern: str, host_patterns: list[str], context: LoginContext
    ) -> Addresses:
        # A `Host prod*` block with a fixed HostName lists no name, so one is made up for it.
        for candidate in (pattern, *(p for p in host_patterns if matches(p, pattern))):
            if candidate in host_patterns or not set(candidate) & set("*?["):
                names.add(candidate.replace("*", "0").replace("?", "0"))
        addresses: set[tuple[str, str]] = set()

        async def add(name: str) -> None:
            # ssh gives no address for a name that is malformed, or that it refuses for any use.
            with suppress(ValueError, Refused):
                async with self._limiter:
                    try:
                        resolved = await resolve_in_time(host_name(name), context)
                    except Refused:  # a host that takes no commands still has an address
                        resolved = await resolve_in_time(host_name(name), context, for_shell=True)
                    addresses.update(await _addresses(resolved))

        async with open_nursery_with_one_error() as nursery:
            for name in names:
                nursery.start_soon(add, name)
        return frozenset(addresses)
