"""Jobs' descriptions with the ports that they listen on."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from farhand.worker.system.machine import Machine

from .jobs import Job
from .ports import PortsUnknown, ports_of_jobs

if TYPE_CHECKING:
    from farhand.protocol import results


def with_ports(
    machine: Machine, jobs: Sequence[tuple[Job, results.JobResult]]
) -> list[results.JobWithPorts]:
    """`ports` is left out for a job that has ended, and where the host cannot tell."""
    leaders = {job: _leader(job) for job, state in jobs if state["state"] == "running"}
    ports: dict[int, list[int]] = {}
    with suppress(PortsUnknown, OSError):
        ports = ports_of_jobs(machine, set(leaders.values()))
    return [
        {**state, "ports": ports[leaders[job]]}
        if ports and job in leaders
        else _without_ports(state)
        for job, state in jobs
    ]


def _without_ports(state: results.JobResult) -> results.JobWithPorts:
    return cast("results.JobWithPorts", state)


def ports_of(machine: Machine, job: Job) -> list[int]:
    """Raises PortsUnknown."""
    (ports,) = ports_of_jobs(machine, [_leader(job)]).values()
    return ports


def _leader(job: Job) -> int:
    return int(job.link("pid") or -1)  # the job may just have been removed
