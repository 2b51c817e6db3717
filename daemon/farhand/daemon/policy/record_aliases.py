"""Finding the other names under which the record has a host."""

from collections.abc import Iterable
from contextlib import suppress

import trio

from farhand.daemon.hosts.login import LoginContext
from farhand.daemon.hosts.pool import resolve_in_time
from farhand.daemon.nested_names import is_nested
from farhand.daemon.policy.record_filter import RecordFilter, hosts_of
from farhand.daemon.settings import LOCAL, host_name
from farhand.protocol.errors import FarhandError
from farhand.protocol.results import Report

_PARALLEL = 16


class RecordAliases:
    """Two names are one host if `ssh -G` now gives them the same endpoint."""

    def __init__(self, chosen: RecordFilter, context: LoginContext) -> None:
        self._chosen = chosen
        self._context = context
        # `user@name` asks for one account, and is matched as it was typed.
        self._named = [name for name in chosen.named_hosts if name != LOCAL and "@" not in name]
        self._endpoints: dict[str, str] = {}
        self._asked = {LOCAL}
        self._limiter = trio.CapacityLimiter(_PARALLEL)

    async def learn_from(self, entries: Iterable[Report]) -> None:
        """Tell the filter which of the names in these entries it should take."""
        if not self._named:
            return
        names = {name for entry in entries for name in hosts_of(entry)}
        async with trio.open_nursery() as nursery:
            for name in names.union(self._named) - self._asked:
                self._asked.add(name)
                nursery.start_soon(self._resolve, name)
        for name in names & self._endpoints.keys():
            for named in self._named:
                if self._endpoints.get(named) == self._endpoints[name]:
                    self._chosen.add_alias(name, named)

    async def _resolve(self, name: str) -> None:
        if is_nested(name):  # `Host web*` would give it the endpoint of its parent
            return
        with suppress(ValueError, FarhandError):  # such a name still matches itself
            async with self._limiter:
                resolved = await resolve_in_time(host_name(name), self._context)
                self._endpoints[name] = resolved.endpoint
