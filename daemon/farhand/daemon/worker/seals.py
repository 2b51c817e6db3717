"""Directories whose files must match a signed manifest. The daemon checks the signature."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from hashlib import sha256

from farhand.protocol.errors import FarhandError

from .failures import too_large
from .guard import refuse
from .limits import MAX_WHOLE_FILE_BYTES
from .paths import is_within, links_on_the_way, locate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .call import Call, Fields
    from .guard import Rule

SEAL_NAME = ".farhand-seal"
SIGNATURE_START = b"-----BEGIN SSH SIGNATURE-----"
FORMAT = 1
MAX_SEAL_BYTES = 4 << 20
_MAX_ENTRIES = 20_000


class _Refused(Exception):
    """Its text completes a sentence that starts with the path."""


class _Manifest:
    def __init__(self, root: str, seal: bytes) -> None:
        self.root = root
        fields = json.loads(seal.partition(SIGNATURE_START)[0])
        if fields["format"] != FORMAT:
            raise _Refused("has a seal from a newer farhand")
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


class Seals:
    def __init__(self) -> None:
        self.verdicts: dict[str, str | None] = {}  # by a seal's hash: why it is refused, if it is

    def _manifest(self, call: Call, root: str) -> _Manifest:
        """Read anew for each call, so that a seal that has gone or changed counts at once."""
        if root not in call.seal_cache:
            call.seal_cache[root] = self._load(call, call.system.resolve(root))
        found: _Manifest | str = call.seal_cache[root]
        if isinstance(found, str):
            raise _Refused(found)
        return found

    def _load(self, call: Call, root: str) -> _Manifest | str:
        try:
            seal = call.system.read_file(f"{root}/{SEAL_NAME}", MAX_SEAL_BYTES)
        except ConnectionError:
            raise
        except OSError:
            return f"is closed: {root} has no seal"
        digest = sha256(seal).hexdigest()
        if digest not in self.verdicts:
            raise FarhandError("unverified_seal", "the daemon must check a seal", seal=seal)
        refusal = self.verdicts[digest]
        return f"is closed: the seal of {root} {refusal}" if refusal else _Manifest(root, seal)

    def admit(self, call: Call, rule: Rule, root: str, path: str, real: str) -> None:
        """Refuse a path, or a link on its way, that the manifest does not list."""
        try:
            known = self._manifest(call, root)
            if not is_within(real, known.root):
                raise _Refused("is a link that leaves its sealed directory")
            if (
                real not in known.files
                and real not in known.links
                and real not in known.directories
            ):
                raise _Refused("is not listed in the seal")
            for link, _ in links_on_the_way(call.system, path):
                inside = link != known.root and is_within(link, known.root)
                if inside and known.links.get(link) != call.system.resolve(link):
                    raise _Refused("leads through a link that is not as it was sealed")
        except _Refused as refusal:
            refuse(call, rule, path, str(refusal))

    def content(self, call: Call, rule: Rule, root: str, path: str, real: str) -> bytes | None:
        """None only where the rule merely reports."""
        try:
            entry = self._manifest(call, root).files.get(real)
            with call.system.open(real) as file:
                content = file.read(0, MAX_WHOLE_FILE_BYTES + 1)
            if entry is None or sha256(content).hexdigest() != entry["sha256"]:
                raise _Refused("has changed since it was sealed")
            executable = bool(file.opened.mode & 0o111)
            if entry.get("executable", executable) != executable:
                raise _Refused("has changed its executable bit since it was sealed")
        except _Refused as refusal:
            refuse(call, rule, path, str(refusal))
            return None
        return content


def seal_check(call: Call, *, path: str) -> Fields:
    try:
        place = locate(call, path)
        sealed = call.guard.is_sealed(call, place.path, place.real)
        if sealed:
            with suppress(IsADirectoryError):
                call.guard.sealed_content(call, place.path, place.real)
    except FarhandError as error:
        if error.code != "denied":
            raise
        return {"path": path, "state": "refused", "reason": error.message}
    verified = sealed and not call.would_block
    return {"path": place.path, "state": "verified" if verified else "unsealed"}


def manifest(call: Call, *, path: str) -> Fields:
    """What a new seal of this directory is to say."""
    system = call.system
    root = locate(call, path).real
    call.guard.check_tree(call, root)
    files, links, directories = {}, {}, [root]
    for directory in directories:
        for name, kind in system.entries(directory):
            call.check()
            real = f"{directory}/{name}"
            relative = real[len(root) + 1 :]
            if name in (".git", SEAL_NAME) and (name == ".git" or directory == root):
                continue
            if kind == "directory":
                directories.append(real)
            elif kind == "symlink":
                target = system.resolve(real)
                if not is_within(target, root):
                    raise FarhandError("invalid_request", f"{real} is a link that leaves {root}")
                links[relative] = os.path.relpath(target, root)
            else:
                files[relative] = _entry(call, real)
            if len(files) + len(links) > _MAX_ENTRIES:
                raise FarhandError("too_large", f"a seal holds at most {_MAX_ENTRIES:,} files")
    return {"path": root, "files": files, "links": links}


def _entry(call: Call, real: str) -> Fields:
    with call.system.open(real) as file:
        if file.opened.size > MAX_WHOLE_FILE_BYTES:
            raise too_large(real, file.opened.size, MAX_WHOLE_FILE_BYTES, "for a sealed file")
        digest = sha256(file.read(0, MAX_WHOLE_FILE_BYTES)).hexdigest()
    return {"sha256": digest, "executable": bool(file.opened.mode & 0o111)}
