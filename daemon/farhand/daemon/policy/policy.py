"""What the policy means for one client on one host. Paths are judged later, by the worker."""

import enum
import time
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from farhand.daemon import locations
from farhand.daemon.hosts.host import Host
from farhand.daemon.hosts.link import Guard
from farhand.daemon.hosts.login import Visitor
from farhand.daemon.hosts.pool import Pool
from farhand.daemon.policy.addresses import FRESH_SECONDS, AddressBook, matches
from farhand.daemon.policy.rules import PolicyFile, Rule, Trust
from farhand.daemon.reloading import TomlFile, signature
from farhand.worker.policy.guard import DENY, PRIVATE_FILES, READ_ONLY, SEALED

PathRule = tuple[str, str, str, bool]
_OWN_FILES = "farhand's own policy, trust files and log"
_MAX_CACHED = 1000


class Access(enum.Enum):
    READ = enum.auto()
    WRITE = enum.auto()
    COMMAND = enum.auto()


@dataclass
class Standing:
    """The rules for one client on one host."""

    shadow: bool
    trust: Trust | None
    whole_host: list[tuple[str, Rule]] = field(default_factory=list)
    guard: Guard | None = None
    guard_here: Guard | None = None  # for a host that is the daemon's own machine

    def objection(self, access: Access, *, sudo: bool) -> tuple[str, str] | None:
        """The name of a rule against this, and what it says."""
        for name, rule in self.whole_host:
            everywhere = rule.access if rule.covers_everything else None
            if everywhere == "deny":
                return name, "the host is denied"
            if everywhere == "read-only" and access is not Access.READ:
                return name, "the host is read-only, which also rules out commands and jobs"
            if access is Access.COMMAND and not rule.bash:
                return name, "commands and jobs are turned off"
            if sudo and not rule.sudo:
                return name, "sudo is turned off"
        return None


class Policy:
    def __init__(self, pool: Pool) -> None:
        self.file = TomlFile(f"{locations.config_directory()}/policy.toml", PolicyFile)
        self._pool = pool
        self._addresses = AddressBook(pool)
        self._standings: WeakKeyDictionary[
            Host, dict[tuple[str, ...], tuple[PolicyFile, object, Standing]]
        ] = WeakKeyDictionary()
        self._guards: dict[tuple[object, ...], Guard] = {}

    async def standing(self, host: Host, client: tuple[str, ...], visitor: Visitor) -> Standing:
        """`client` is each name that the client goes by."""
        policy = self.file.current()
        cached = self._standings.setdefault(host, {})
        basis = self._basis(policy, visitor) if policy.rule else None
        known = cached.get(client)
        if known is None or known[0] is not policy or known[1] != basis:
            if len(cached) > _MAX_CACHED:
                cached.clear()
            known = cached[client] = (
                policy,
                basis,
                await self._work_out(policy, host, client, visitor),
            )
        return known[2]

    def _basis(self, policy: PolicyFile, visitor: Visitor) -> object:
        """All that a standing rests on besides the policy: aliases, DNS, and who may sign."""
        ssh_config = self._pool.config_files(visitor.ssh_config).last_signature
        return ssh_config, time.time() // FRESH_SECONDS, _trust_basis(policy)

    async def _work_out(
        self, policy: PolicyFile, host: Host, client: tuple[str, ...], visitor: Visitor
    ) -> Standing:
        rules = [
            (f"rule {number}{f', {rule.name},' if rule.name else ''} of policy.toml", rule)
            for number, rule in enumerate(policy.rule, 1)
            if any(matches(name, pattern) for pattern in rule.clients or "*" for name in client)
        ]
        patterns = {pattern for _, rule in rules for pattern in rule.hosts or ()}
        named = await self._addresses.matching(patterns, host, visitor)
        standing = Standing(policy.mode == "shadow", policy.seals)
        path_rules: list[PathRule] = []
        for name, rule in rules:
            if rule.hosts is None or named.intersection(rule.hosts):
                if rule.covers_everything or not (rule.bash and rule.sudo):
                    standing.whole_host.append((name, rule))
                for path in rule.paths or ():
                    path_rules.append((path, str(rule.access), name, standing.shadow))
        own = [
            self.file.path,
            locations.record_directory(),
            *(policy.seals.files if policy.seals else ()),
        ]
        own_rules = [(path, READ_ONLY, _OWN_FILES, False) for path in own]
        if not standing.shadow and any(rule.access == DENY for _, rule in rules):
            # It has the names and hashes of what other clients have read, on any host.
            journal = f"{locations.state_directory()}/journal.sqlite"
            own_rules += [(journal + end, DENY, PRIVATE_FILES, False) for end in ("", "-wal")]
        standing.guard = self.guard(path_rules)
        standing.guard_here = self.guard(path_rules + own_rules)
        return standing

    def guard(self, rules: list[PathRule]) -> Guard | None:
        """Equal rules give the same guard. A worker keeps its verdicts on seals with the guard."""
        if not rules:
            return None
        sealed = any(rule[1] == SEALED for rule in rules)
        key = (*rules, _trust_basis(self.file.current()) if sealed else None)
        if len(self._guards) > _MAX_CACHED:
            self._guards.clear()
        return self._guards.setdefault(key, Guard(tuple(rules)))


def _trust_basis(policy: PolicyFile) -> object:
    """A signer can be added, revoked, or valid only until some time."""
    return policy.seals and (signature(policy.seals.files), time.time() // 3600)
