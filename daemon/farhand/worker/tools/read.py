"""The read tool."""

from __future__ import annotations

import errno
import sys
from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.content import Content, open_content
from farhand.worker.calls.failures import too_large
from farhand.worker.calls.paths import file_key, look_up
from farhand.worker.contract.limits import MAX_WHOLE_FILE_BYTES
from farhand.worker.system.versions import HASHED_BYTES
from farhand.worker.text.images import SNIFF_BYTES, image_type
from farhand.worker.text.paging import line_range, page

if TYPE_CHECKING:
    from farhand.protocol import results
    from farhand.worker.contract import operations

_ATTEMPTS = 5


@implements(lambda: operations.READ)
def read(call: Call, request: operations.Read) -> results.ReadResult:
    location = look_up(call, request.path)
    attempts = 1 if request.stream else _ATTEMPTS
    while True:
        try:
            with open_content(call, location) as content:
                shown = (_stream if request.stream else _page)(call, content, request)
        except FileNotFoundError:
            call.files = [file_key(location.real, None)]
            raise
        except OSError as error:
            attempts -= 1
            # Over sh or NFS, a file that is replaced during the read gives ESTALE.
            if error.errno != errno.ESTALE or not attempts:
                raise
        else:
            call.files = [file_key(location.real, content.file.opened)]
            return {
                **shown,
                "path": location.path,
                "version": content.version,
                "size": content.size,
            }


def _stream(call: Call, content: Content, request: operations.Read) -> results.Page:
    pieces, skip = line_range(content.read, request.offset, request.limit, call.check), request.skip
    try:
        while True:
            piece = next(pieces)
            if skip < len(piece):
                call.emit({"data": piece[skip:], "version": content.version})
            skip = max(0, skip - len(piece))
    except StopIteration as end:
        return {"truncated": end.value is not None, "next_offset": end.value}


def _page(call: Call, content: Content, request: operations.Read) -> results.Page:
    mime_type = image_type(content.read(0, SNIFF_BYTES))
    if mime_type is None:
        # Over sh, counting the lines that follow would mean fetching them.
        costly = not call.system.native and content.size > HASHED_BYTES
        size = sys.maxsize if costly else content.size
        return page(content.read, size, request.offset, request.limit, call.check)
    if content.size > MAX_WHOLE_FILE_BYTES:
        raise too_large(content.file.path, content.size, MAX_WHOLE_FILE_BYTES, "for an image")
    image: results.Image = {"mime_type": mime_type, "data": content.read(0, content.size)}
    return {"image": image, "truncated": False, "next_offset": None}
