"""Checking a sealed directory, and listing what a new seal is to say."""

from __future__ import annotations

import os
from collections.abc import Iterator
from hashlib import sha256
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.failures import too_large
from farhand.worker.calls.paths import locate
from farhand.worker.contract.files import is_within
from farhand.worker.contract.limits import MAX_WHOLE_FILE_BYTES
from farhand.worker.contract.rules import SEAL_NAME

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results
    from farhand.worker.contract import operations

_MAX_ENTRIES = 20_000


@implements(lambda: methods.SEAL_CHECK)
def seal_check(call: Call, request: requests.OnPath) -> results.SealCheckResult:
    """A directory passes if everything in it does."""
    try:
        location = locate(call, request.path)
        sealed = call.guard.is_sealed(location.real)
        if sealed:
            try:
                call.guard.sealed_content(location.path, location.real)
            except IsADirectoryError:
                _check_all(call, location.real)
    except FarhandError as error:
        if error.code != "denied":
            raise
        return {"path": request.path, "state": "refused", "reason": error.message}
    verified = sealed and not call.guard.would_block
    return {"path": location.path, "state": "verified" if verified else "unsealed"}


def _check_all(call: Call, directory: str) -> None:
    for real, kind in _walk(call, directory):
        locate(call, real)
        if kind == "file":
            call.guard.sealed_content(real, real)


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


@implements(lambda: operations.SEAL_MANIFEST)
def seal_manifest(call: Call, request: operations.OnPath) -> operations.Manifest:
    root = locate(call, request.path).real
    call.guard.check_tree(root)
    files, links = {}, {}
    for real, kind in _walk(call, root):
        relative = os.path.relpath(real, root)
        if kind == "symlink":
            target = call.system.resolve(real)
            if not is_within(target, root):
                raise FarhandError("invalid_request", f"{real} is a link that leaves {root}")
            links[relative] = os.path.relpath(target, root)
        else:
            call.guard.check(real, real, write=False)  # it may be a denied file's hard link
            files[relative] = _entry(call, real)
        if len(files) + len(links) > _MAX_ENTRIES:
            raise FarhandError("too_large", f"a seal holds at most {_MAX_ENTRIES:,} files")
    return {"path": root, "files": files, "links": links}


def _entry(call: Call, real: str) -> operations.SealedFile:
    with call.system.open(real) as file:
        if file.opened.size > MAX_WHOLE_FILE_BYTES:
            raise too_large(real, file.opened.size, MAX_WHOLE_FILE_BYTES, "for a sealed file")
        digest = sha256(file.read(0, MAX_WHOLE_FILE_BYTES)).hexdigest()
    return {"sha256": digest, "executable": bool(file.opened.mode & 0o111)}
