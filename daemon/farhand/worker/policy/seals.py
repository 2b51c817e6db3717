"""Directories whose files must match a signed manifest. The daemon checks the signature."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from hashlib import sha256

from farhand.worker.contract.files import is_within
from farhand.worker.contract.rules import MAX_SEAL_BYTES, SEAL_FORMAT, SEAL_NAME, SIGNATURE_START
from farhand.worker.system.primitives import System

from .links import Resolution
from .rule_index import Guarded


class SealBroken(Exception):
    """Its text completes a sentence that starts with the path."""


class _Manifest:
    def __init__(self, root: str, seal: bytes) -> None:
        self.seal = seal
        fields = json.loads(seal.partition(SIGNATURE_START)[0])
        if fields["format"] != SEAL_FORMAT:
            raise SealBroken(f"is closed: the seal of {root} is from a newer farhand")
        self.files = {f"{root}/{name}": entry for name, entry in fields["files"].items()}
        self.files[f"{root}/{SEAL_NAME}"] = {"sha256": sha256(seal).hexdigest()}
        self.links = {
            f"{root}/{name}": os.path.normpath(f"{root}/{target}")
            for name, target in fields["links"].items()
        }
        self.directories = {root}
        for path in (*self.files, *self.links):
            while (path := os.path.dirname(path)) not in self.directories and path != "/":
                self.directories.add(path)


class KnownSeals:
    """What calls under the same rules need not work out again."""

    def __init__(self) -> None:
        self.refusals: dict[bytes, str | None] = {}  # the daemon's verdicts, by a seal's hash
        self.manifests: dict[str, _Manifest] = {}  # by directory


class Seals:
    """Seals as one call finds them. Each call reads them anew, so that a change counts at once."""

    def __init__(
        self, system: System, known: KnownSeals, ask_daemon: Callable[[bytes], str | None]
    ) -> None:
        self._system = system
        self._known = known
        self._ask_daemon = ask_daemon
        self._found: dict[str, _Manifest | str] = {}

    def _manifest(self, root: str) -> _Manifest:
        found = self._found[root] = self._found.get(root) or self._load(root)
        if isinstance(found, str):
            raise SealBroken(found)
        return found

    def _load(self, root: str) -> _Manifest | str:
        try:
            seal = self._system.read_file(f"{root}/{SEAL_NAME}", MAX_SEAL_BYTES)
        except OSError:
            return f"is closed: {root} has no seal"
        digest, known = sha256(seal).digest(), self._known
        if digest not in known.refusals:
            known.refusals[digest] = self._ask_daemon(seal)
        if refusal := known.refusals[digest]:
            return f"is closed: the seal of {root} {refusal}"
        manifest = known.manifests.get(root)
        if manifest is None or manifest.seal != seal:
            try:
                manifest = known.manifests[root] = _Manifest(root, seal)
            except (ValueError, LookupError, TypeError, AttributeError):
                return f"is closed: the seal of {root} is not a manifest"
        return manifest

    def require_listed(self, guarded: Guarded, resolved: Resolution) -> None:
        """Raise SealBroken for a path, or a link on its way, that the manifest does not list."""
        root, real = guarded.real, resolved.real
        known = self._manifest(root)
        if real == guarded.path != root:
            return  # the link by which the rule names the directory
        if not is_within(real, root):
            raise SealBroken("is a link that leaves its sealed directory")
        if not any(real in listed for listed in (known.files, known.links, known.directories)):
            raise SealBroken("is not listed in the seal")
        for link in resolved.links:
            if is_within(link, root) and not self._is_as_sealed(known, link):
                raise SealBroken("leads through a link that is not as it was sealed")

    def _is_as_sealed(self, known: _Manifest, link: str) -> bool:
        try:
            return link in known.links and known.links[link] == self._system.resolve(link)
        except OSError:
            return False

    def require_unchanged(self, root: str, real: str, content: bytes, mode: int) -> None:
        entry, executable = self._manifest(root).files.get(real), bool(mode & 0o111)
        if entry is None or sha256(content).hexdigest() != entry["sha256"]:
            raise SealBroken("has changed since it was sealed")
        if entry.get("executable", executable) != executable:
            raise SealBroken("has changed its executable bit since it was sealed")
