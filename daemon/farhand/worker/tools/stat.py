"""The stat tool."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.content import open_content
from farhand.worker.calls.paths import locate
from farhand.worker.search.tree_reader import link_fields
from farhand.worker.system.primitives import kind_of

from .ls import metadata

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results


@implements(lambda: methods.STAT)
def stat(call: Call, request: requests.OnPath) -> results.StatResult:
    path, real = locate(call, request.path, follow=False)
    found = call.system.stat(real, follow=False)
    link = link_fields(call.system, real) if kind_of(found.mode) == "symlink" else {}
    real_path, version = real, ""
    try:
        with suppress(OSError):
            followed = locate(call, request.path)
            real_path = followed.real
            with open_content(call, followed) as content:
                version = content.version
    except FarhandError as error:
        if error.code != "denied":
            raise
        link.pop("target_type", None)
    result: results.StatResult = {
        **metadata(found, link),
        "version": version,
        "path": path,
        "real_path": real_path,
        "uid": found.uid,
        "gid": found.gid,
        "links": found.links,
    }
    if not version:
        del result["version"]
    return result
