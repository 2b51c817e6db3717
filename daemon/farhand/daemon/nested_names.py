"""Hosts that are named as `PARENT+KIND.NAME`, and the command that enters each kind."""

import re
from typing import NamedTuple

SUDO = "sudo"


class Engine(NamedTuple):
    enter: tuple[str, ...]  # with {} for the container's name
    list_running: str  # a command that prints one name on each line
    # Where an id can stand for a name: a command that prints the name of the container after it.
    name_of: str | None = None


ENGINES = {
    "docker": Engine(
        ("docker", "exec", "-i", "{}"),
        "docker ps --format '{{.Names}}'",
        "docker container inspect --format '{{.Name}}'",
    ),
    # Podman looks for its detach keys in the input even when there is no terminal.
    "podman": Engine(
        ("podman", "exec", "-i", "--detach-keys=", "{}"),
        "podman ps --format '{{.Names}}'",
        "podman container inspect --format '{{.Name}}'",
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
_START_OF_AN_ID = re.compile(r"[0-9a-f]+")
_PRINTED_ID = re.compile(r"[0-9a-f]{12}|[0-9a-f]{64}")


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

    @property
    def is_printed_id(self) -> bool:
        """Whether the target has the form in which an engine prints a container's id."""
        return self._name_of is not None and _PRINTED_ID.fullmatch(self.target) is not None

    @property
    def _name_of(self) -> str | None:
        return ENGINES[self.kind].name_of if self.kind in ENGINES else None

    def name_check(self) -> str:
        """Shell text that exits unless the target is a container's name. It may be empty.

        An engine also takes any start of an id, so `db` could lead to a container with the id
        db41..., past the rules, limits and fences that go by that container's name.
        """
        if self._name_of is None or not _START_OF_AN_ID.fullmatch(self.target):
            return ""
        refusal = f"no container is named {self.target}; the one with that id is +{self.kind}."
        return (
            f"name=$({self._name_of} {self.target} </dev/null) || exit; name=${{name#/}}; "
            f'[ "$name" = {self.target} ] || {{ echo "{refusal}$name" >&2; exit 1; }}; '
        )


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
