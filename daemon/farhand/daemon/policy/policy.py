"""What the policy means for one client on one host. Paths are judged later, by the worker."""

import re
import time
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import trio

from farhand.daemon import locations
from farhand.daemon.hosts.host import Host
from farhand.daemon.hosts.link import Link, PathRules
from farhand.daemon.hosts.login import LoginContext
from farhand.daemon.hosts.pool import Pool
from farhand.daemon.nested_names import SUDO, Step
from farhand.daemon.policy.addresses import FRESH_SECONDS, AddressBook, matches
from farhand.daemon.policy.inheriting import carried_in
from farhand.daemon.policy.program_files import program_file_rules
from farhand.daemon.policy.rules import PolicyFile, Rule, Trust
from farhand.daemon.reloading import TomlFile, signature
from farhand.daemon.transports.ssh.config import ConfigFiles
from farhand.protocol.methods import Access
from farhand.worker.contract.rules import (
    CONFIG_FILES,
    DENY,
    OWN_FILES,
    PRIVATE_FILES,
    READ_ONLY,
    SEALED,
    PathRule,
)

_MAX_CACHED = 1000


@dataclass
class ClientRules:
    """The rules for one client on one host."""

    shadow: bool
    trust: Trust | None
    whole_host: list[tuple[str, Rule]] = field(default_factory=list)
    paths: PathRules | None = None
    paths_here: PathRules | None = None  # in place of `paths`, on the daemon's own machine
    outer: "ClientRules | None" = None  # those on the host that it is entered from
    # In place of `paths` on each link to a nested host, with the rules that come from `outer`.
    nested: WeakKeyDictionary[Link, PathRules | None] = field(
        default_factory=WeakKeyDictionary, init=False
    )

    def for_worker(self, link: Link, this_machine: str) -> PathRules | None:
        """The path rules for a host's workers. `link` is its own, and not that of its `sudo`."""
        if self.outer is not None:
            return self.nested[link]
        # A host that falsely claims to be this machine only gets more rules.
        return self.paths_here if link.greeting["machine"] == this_machine else self.paths

    def objection(self, access: Access, *, sudo: bool) -> tuple[str, str] | None:
        """The name of a rule against this, and what it says."""
        for name, rule in self.whole_host:
            everywhere = rule.access if rule.covers_everything else None
            if everywhere == "deny":
                return name, "the host is denied"
            if everywhere == "read-only" and access is not Access.READ:
                return name, "the host is read-only, which also rules out commands and jobs"
            if access is Access.COMMAND and not rule.bash:
                return name, "commands, jobs and forwards are turned off"
            if sudo and not rule.sudo:
                return name, "sudo is turned off"
        return None


class Policy:
    def __init__(self, pool: Pool, socket_path: str) -> None:
        self._journals = locations.all_journals(socket_path)
        self._spare_record = locations.spare_record(socket_path)
        self.file = TomlFile(f"{locations.config_directory()}/policy.toml", PolicyFile)
        self._pool = pool
        self._addresses = AddressBook(pool)
        self._cache: WeakKeyDictionary[
            Host, dict[tuple[tuple[str, ...], bool], tuple[PolicyFile, object, ClientRules]]
        ] = WeakKeyDictionary()
        self._path_rules: dict[tuple[object, ...], PathRules] = {}

    async def rules_for(
        self, host: Host, client: tuple[str, ...], context: LoginContext, *, sudo: bool
    ) -> ClientRules:
        """`client` is each name that the client goes by."""
        policy = self.file.current()
        cached = self._cache.setdefault(host, {})
        inputs = self._inputs(policy, context) if policy.rule else None
        known = cached.get((client, sudo))
        if known is None or known[0] is not policy or known[1] != inputs:
            if len(cached) > _MAX_CACHED:
                cached.clear()
            known = cached[client, sudo] = (
                policy,
                inputs,
                await self._work_out(policy, host, client, context, sudo=sudo),
            )
        return known[2]

    def _inputs(self, policy: PolicyFile, context: LoginContext) -> object:
        """What a client's rules depend on besides the policy: aliases, DNS, and who may sign."""
        ssh_configs = [(files, files.signature()) for files in self._ssh_configs(context)]
        return ssh_configs, trio.current_time() // FRESH_SECONDS, _trust_inputs(policy)

    def _ssh_configs(self, context: LoginContext) -> list[ConfigFiles]:
        """The client's, and the one that ssh reads by default."""
        return [self._pool.config_files(path) for path in dict.fromkeys((context.ssh_config, None))]

    def _config_rules(self, context: LoginContext, *, shadow: bool) -> list[PathRule]:
        """These files can name programs to run, and can give a guarded host another name."""
        rules = [
            PathRule(f"{locations.config_directory()}/config.toml", READ_ONLY, CONFIG_FILES, shadow)
        ]
        for files in self._ssh_configs(context):
            for source in files.sources():
                if source.startswith("/"):  # ssh takes `none` for no file at all
                    path, pattern = _split_at_wildcard(source)
                    rules.append(PathRule(path, READ_ONLY, CONFIG_FILES, shadow, pattern))
        return rules

    async def _work_out(
        self,
        policy: PolicyFile,
        host: Host,
        client: tuple[str, ...],
        context: LoginContext,
        *,
        sudo: bool = False,
    ) -> ClientRules:
        rules = [
            (f"rule {number}{f', {rule.name},' if rule.name else ''} of policy.toml", rule)
            for number, rule in enumerate(policy.rule, 1)
            if any(matches(name, pattern) for pattern in rule.clients or "*" for name in client)
        ]
        patterns = {pattern for _, rule in rules for pattern in rule.hosts or ()}
        named = await (
            self._addresses.matching_beneath(patterns, host, Step(SUDO, "root"), context)
            if sudo
            else self._addresses.matching(patterns, host, context)
        )
        client_rules = ClientRules(policy.mode == "shadow", policy.seals)
        path_rules: list[PathRule] = []
        for name, rule in rules:
            if rule.hosts is None or named.intersection(rule.hosts):
                if rule.covers_everything or not (rule.bash and rule.sudo):
                    client_rules.whole_host.append((name, rule))
                if not rule.bash:
                    path_rules += program_file_rules(name, shadow=client_rules.shadow)
                for path in rule.paths or ():
                    path_rules.append(PathRule(path, str(rule.access), name, client_rules.shadow))
        own = [
            self.file.path,
            locations.record_directory(),
            self._spare_record,
            *(policy.seals.files if policy.seals else ()),
        ]
        own_rules = [PathRule(path, READ_ONLY, OWN_FILES, False) for path in own]
        if rules:
            own_rules += self._config_rules(context, shadow=client_rules.shadow)
        if not client_rules.shadow and any(rule.access == DENY for _, rule in rules):
            # It has the names and hashes of what other clients have read, on any host.
            own_rules += [
                PathRule(journal + end, DENY, PRIVATE_FILES, False)
                for journal in self._journals
                for end in ("", "-wal")
            ]
        client_rules.paths = self.path_rules(path_rules)
        client_rules.paths_here = self.path_rules(path_rules + own_rules)
        if host.parent is not None:
            client_rules.outer = await self._work_out(policy, host.parent, client, context)
        return client_rules

    async def inherit(self, rules: ClientRules, link: Link, this_machine: str) -> None:
        """Work out the path rules of a nested host, as `rules.for_worker` needs of its link."""
        carrier = link.carrier
        if rules.outer is None or carrier is None or link in rules.nested:
            return
        await self.inherit(rules.outer, carrier, this_machine)
        outer = rules.outer.for_worker(carrier, this_machine)
        inherited = await carried_in(outer, link, carrier) if outer else []
        # A container on this machine has farhand's own files only where they are mounted.
        came_back = link.greeting["machine"] == this_machine != carrier.greeting["machine"]
        own = rules.paths_here if came_back else rules.paths
        rules.nested[link] = self.path_rules(
            [*dict.fromkeys([*(own.rules if own else ()), *inherited])]
        )

    def path_rules(self, rules: list[PathRule]) -> PathRules | None:
        """Equal rules give the same object, with which a worker keeps the verdicts on seals."""
        if not rules:
            return None
        sealed = any(rule.access == SEALED for rule in rules)
        key = (*rules, _trust_inputs(self.file.current()) if sealed else None)
        if len(self._path_rules) > _MAX_CACHED:
            self._path_rules.clear()
        return self._path_rules.setdefault(key, PathRules(tuple(rules)))


def _split_at_wildcard(pattern: str) -> tuple[str, str]:
    """The directory before the first name that has a wildcard, and the rest."""
    if wildcard := re.search(r"/[^/]*[*?[]", pattern):
        return pattern[: wildcard.start()] or "/", pattern[wildcard.start() + 1 :]
    return pattern, ""


def _trust_inputs(policy: PolicyFile) -> object:
    """A signer can be added, revoked, or valid only until some time."""
    return policy.seals and (signature(policy.seals.files), time.time() // 3600)
