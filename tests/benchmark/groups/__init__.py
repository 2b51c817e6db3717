"""A group takes a fresh `Bench` and yields rows. Its docstring is the heading of its table."""

from tests.benchmark.groups import (
    agent_tools,
    differences,
    fleet,
    forwards,
    history,
    jump,
    large,
    latency,
    matrix,
    narrow,
    nested,
    patches,
    rivals,
    search,
    syncing,
    terminals,
    transfers,
)

GROUPS = {
    group.__name__: group
    for group in (
        latency.trips,
        rivals.small,
        rivals.mcp,
        agent_tools.agent_tools,
        latency.cli,
        latency.first,
        latency.policy,
        terminals.echo,
        search.search,
        transfers.download,
        transfers.upload,
        jump.jump,
        transfers.tree,
        transfers.contention,
        differences.differences,
        syncing.sync,
        history.history,
        patches.patch,
        forwards.forward,
        narrow.narrow,
        nested.nested,
        fleet.fleet,
        large.traffic,
        large.growth,
        large.memory,
        matrix.matrix,
    )
}
