"""The file that holds an upload until it is committed."""

from __future__ import annotations

import os
from hashlib import sha256
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call
from farhand.worker.contract.chunks import mismatch
from farhand.worker.system.primitives import CHUNK_BYTES, File, identity_of

if TYPE_CHECKING:
    from farhand.worker.contract import operations


def open_staged(call: Call, upload: operations.Upload) -> File:
    try:
        file = call.system.open(upload.path, write=True)
    except FileNotFoundError:
        directory = os.path.dirname(upload.path)
        raise FarhandError(
            "not_found", f"{directory}, or the upload in it, was moved or removed meanwhile"
        ) from None
    if identity_of(file.opened) != upload.identity:
        file.close()
        raise FarhandError("io_error", f"{file.path} was replaced during the upload")
    return file


def require_complete(call: Call, file: File, upload: operations.Upload, path: str) -> None:
    if file.opened.size != upload.size:
        raise FarhandError("io_error", f"the upload to {path} is incomplete")
    if (expected := upload.expected) is not None:
        digest = sha256()
        for offset in range(0, expected.size, CHUNK_BYTES):
            call.check()
            digest.update(file.read(offset, min(CHUNK_BYTES, expected.size - offset)))
        if digest.digest() != expected.sha256:
            raise mismatch(path)
