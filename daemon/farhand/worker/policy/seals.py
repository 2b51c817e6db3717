"""Directories whose files must match a signed manifest. The daemon checks the signature."""

from __future__ import annotations

import json
import os
from hashlib import sha256

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.failures import too_large
from farhand.worker.calls.paths import is_within, locate
from farhand.worker.contract.limits import MAX_WHOLE_FILE_BYTES

from .guard import refuse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from farhand.worker.calls.call import Call, Fields

    from .links import Trail
    from .rule_index import Guarded

SEAL_NAME = ".farhand-seal"
SIGNATURE_START = b"-----BEGIN SSH SIGNATURE-----"
FORMAT = 1
MAX_SEAL_BYTES = 4 << 20
_MAX_ENTRIES = 20_000


class _Refused(Exception):
    """Its text completes a sentence that starts with the path."""


class _Manifest:
    def __init__(self, root: str, seal: bytes) -> None:
        self.seal = seal
        fields = json.loads(seal.partition(SIGNATURE_START)[0])
        if fields["format"] != FORMAT:
            raise _Refused(f"is closed: the seal of {root} is from a newer farhand")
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
        self._parsed: dict[str, _Manifest] = {}  # by directory

    def _manifest(self, call: Call, root: str) -> _Manifest:
        """Read anew for each call, so that a seal that has gone or changed counts at once."""
        if root not in call.seal_cache:
            call.seal_cache[root] = self._load(call, root)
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
        if refusal := self.verdicts[digest]:
            return f"is closed: the seal of {root} {refusal}"
        known = self._parsed.get(root)
        if known is None or known.seal != seal:
            try:
                known = self._parsed[root] = _Manifest(root, seal)
            except (ValueError, LookupError, TypeError, AttributeError):
                return f"is closed: the seal of {root} is not a manifest"
        return known

    def admit(self, call: Call, guarded: Guarded, trail: Trail) -> None:
        """Refuse a path, or a link on its way, that the manifest does not list."""
        root, real = guarded.real, trail.real
        try:
            known = self._manifest(call, root)
            if real == guarded.path != root:
                return  # the link by which the rule names the directory
            if not is_within(real, root):
                raise _Refused("is a link that leaves its sealed directory")
            if not any(real in listed for listed in (known.files, known.links, known.directories)):
                raise _Refused("is not listed in the seal")
            for link in trail.links:
                if is_within(link, root) and not _is_as_sealed(call, known, link):
                    raise _Refused("leads through a link that is not as it was sealed")
        except _Refused as refusal:
            refuse(call, guarded.rule, trail.path, str(refusal))

    def content(self, call: Call, seals: list[Guarded], path: str, real: str) -> bytes | None:
        """The bytes that every seal over the file vouches for. None where the rules only report."""
        with call.system.open(real) as file:
            content = file.read(0, MAX_WHOLE_FILE_BYTES + 1)
        digest, executable = sha256(content).hexdigest(), bool(file.opened.mode & 0o111)
        for guarded in seals:
            try:
                entry = self._manifest(call, guarded.real).files.get(real)
                if entry is None or digest != entry["sha256"]:
                    raise _Refused("has changed since it was sealed")
                if entry.get("executable", executable) != executable:
                    raise _Refused("has changed its executable bit since it was sealed")
            except _Refused as refusal:
                refuse(call, guarded.rule, path, str(refusal))
                return None
        return content


def _is_as_sealed(call: Call, known: _Manifest, link: str) -> bool:
    try:
        return link in known.links and known.links[link] == call.system.resolve(link)
    except ConnectionError:
        raise
    except OSError:
        return False


def seal_check(call: Call, *, path: str) -> Fields:
    """A directory passes if everything in it does."""
    try:
        location = locate(call, path)
        sealed = call.guard.is_sealed(call, location.path, location.real)
        if sealed:
            try:
                call.guard.sealed_content(call, location.path, location.real)
            except IsADirectoryError:
                _check_all(call, location.real)
    except FarhandError as error:
        if error.code != "denied":
            raise
        return {"path": path, "state": "refused", "reason": error.message}
    verified = sealed and not call.would_block
    return {"path": location.path, "state": "verified" if verified else "unsealed"}


def _check_all(call: Call, directory: str) -> None:
    for real, kind in _walk(call, directory):
        locate(call, real)
        if kind == "file":
            call.guard.sealed_content(call, real, real)


def _walk(call: Call, root: str) -> Iterator[tuple[str, str]]:
    """The path and kind of all that a seal covers, but for directories."""
    directories = [root]
    for directory in directories:
        for name, kind in call.system.entries(directory):
            call.check()
            if name == ".git" or (name == SEAL_NAME and directory == root):
                continue
            if kind == "directory":
                directories.append(os.path.join(directory, name))
            else:
                yield os.path.join(directory, name), kind


def manifest(call: Call, *, path: str) -> Fields:
    """What a new seal of this directory is to say."""
    root = locate(call, path).real
    call.guard.check_tree(call, root)
    files, links = {}, {}
    for real, kind in _walk(call, root):
        relative = os.path.relpath(real, root)
        if kind == "symlink":
            target = call.system.resolve(real)
            if not is_within(target, root):
                raise FarhandError("invalid_request", f"{real} is a link that leaves {root}")
            links[relative] = os.path.relpath(target, root)
        else:
            call.guard.check(call, real, real, write=False)  # it may be a denied file's hard link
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
