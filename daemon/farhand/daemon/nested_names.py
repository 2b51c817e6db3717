"""Hosts that are named as `PARENT+KIND.NAME`, and the command that enters each kind."""

import re
from typing import NamedTuple

SUDO = "sudo"


class Engine(NamedTuple):
    enter: tuple[str, ...]  # with {} for the container's name
    list_running: str  # a command that prints one name on each line


ENGINES = {
    "docker": Engine(("docker", "exec", "-i", "{}"), "docker ps --format '{{.Names}}'"),
    # Podman looks for its detach keys in the input even when there is no terminal.
    "podman": Engine(
        ("podman", "exec", "-i", "--detach-keys=", "{}"), "podman ps --format '{{.Names}}'"
    ),
    "kubectl": Engine(
        ("kubectl", "exec", "-i", "{}", "--"),
        "kubectl get pods --field-selector=status.phase=Running -o name",
    ),
}
KINDS = (*ENGINES, SUDO)
# These choose an engine's server or storage, so with other values a name means another container.
ENGINE_VARIABLES = (
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "KUBECONFIG"),
    *("CONTAINER_HOST", "CONTAINER_CONNECTION", "CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF"),
)
STEP_START = re.compile(rf"\+({'|'.join(KINDS)})\.")
_NESTED = re.compile(rf"(.+){STEP_START.pattern}([^+@:/]*)")
_TARGET = re.compile(r"\w[\w.-]*", re.ASCII)


class Step(NamedTuple):
    """The last part of a nested host's name."""

    kind: str
    target: str  # a container, a pod or a user

    def __str__(self) -> str:
        return f"+{self.kind}.{self.target}"

    @property
    def is_valid(self) -> bool:
        """False for a target that could be taken for an option, or for anything but a name."""
        return _TARGET.fullmatch(self.target) is not None


def last_step(name: str) -> tuple[str, Step | None]:
    """The parent and the step from it. A name or pattern that has no step is returned whole."""
    if parts := _NESTED.fullmatch(name):
        return parts[1], Step(parts[2], parts[3])
    return name, None


def all_steps(name: str) -> tuple[str, list[Step]]:
    """The outermost host, and the steps that lead inward from it."""
    steps: list[Step] = []
    while (split := last_step(name))[1] is not None:
        name = split[0]
        steps.insert(0, split[1])
    return name, steps


def is_nested(name: str) -> bool:
    """By its form alone. The ssh config or config.toml can still claim such a name."""
    return last_step(name)[1] is not None
