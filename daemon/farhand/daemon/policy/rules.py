"""The policy file's shape."""

import os
import re
from typing import Annotated, Literal

import msgspec

from farhand.daemon.host_urls import SCHEME
from farhand.daemon.nested_names import all_steps
from farhand.daemon.settings import host_name

Names = Annotated[list[Annotated[str, msgspec.Meta(min_length=1)]], msgspec.Meta(min_length=1)]


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str | None = None
    hosts: Names | None = None
    paths: Names | None = None
    clients: Names | None = None
    access: Literal["deny", "read-only", "sealed"] | None = None
    bash: bool = True
    sudo: bool = True

    def __post_init__(self) -> None:
        # A rule that silently guards nothing is worse than none.
        if self.access is None and (self.paths or (self.bash and self.sudo)):
            raise ValueError("a rule needs `access`, unless it only turns off `bash` or `sudo`")
        if self.access == "sealed" and not self.paths:
            raise ValueError("a sealed rule needs `paths`")
        for path in self.paths or ():
            _require_anchored(path)
            if re.search(r"[*?]", path):
                raise ValueError(f"{path!r} has a wildcard; a path covers all that is beneath it")
            if re.search(r"\$(\{|HOME\b|USER\b)", path):
                raise ValueError(f"{path!r} has a variable, which is not expanded; ~/ is")
        for name in (*(self.hosts or ()), *(self.clients or ())):
            if re.search(r"[\s,]|^!", name):
                raise ValueError(f"{name!r} is not one name or pattern")
            outermost, steps = all_steps(name)
            if any(step.is_printed_id for step in steps):
                raise ValueError(f"{name!r} has a container's id; give its name")
            if name.startswith(SCHEME) and re.search(r"[*?[]", outermost):
                raise ValueError(f"{name!r} has a wildcard; leave out {SCHEME} and the port")
            if name.startswith(SCHEME):
                host_name(outermost)

    @property
    def covers_everything(self) -> bool:
        return self.paths is None or "/" in self.paths


class Trust(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    allowed_signers: str
    revoked: str | None = None

    def __post_init__(self) -> None:
        _require_anchored(self.allowed_signers)
        _require_anchored(self.revoked or "/")

    @property
    def files(self) -> list[str]:
        return [os.path.expanduser(path) for path in (self.allowed_signers, self.revoked) if path]


class PolicyFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    mode: Literal["enforce", "shadow"] = "enforce"
    rule: list[Rule] = msgspec.field(default_factory=list)
    seals: Trust | None = None

    def __post_init__(self) -> None:
        if self.seals is None and any(rule.access == "sealed" for rule in self.rule):
            raise ValueError("a sealed rule needs a [seals] table with `allowed_signers`")


def _require_anchored(path: str) -> None:
    if not re.match(r"/|~/|~\Z", path) or "\0" in path or path != path.strip():
        raise ValueError(f"{path!r} must start with / or ~/, and have no space at either end")
