"""Stands in for a host's Python: the real worker, but it lists what a JSON file tells it to."""

import json
import sys
from pathlib import Path
from zlib import crc32

from farhand.worker.runtime.server import serve
from farhand.worker.system.native import NativeSystem
from farhand.worker.tools import source

CONTENT = b"planted"


def scan(call, request):
    for entries in json.loads(Path(request.path).read_text()):
        call.emit({"real": "/source", "identity": "0-0", "entries": entries})
    return {"hidden": 0}


def fetch(call, request):
    crcs = [crc32(CONTENT) + path.endswith("damaged") for path in request.paths]
    return {"files": [{"data": CONTENT, "crc": crc} for crc in crcs]}


def stream(call, request):
    path = request.path
    while path.endswith("endless"):
        call.emit({"data": bytes(1 << 18), "crc": crc32(bytes(1 << 18))})
    call.emit({"data": CONTENT, "crc": crc32(CONTENT) + path.endswith("damaged")})
    return {"size": len(CONTENT), "version": "1"}


if __name__ == "__main__":
    source.source_scan, source.source_fetch, source.source_stream = scan, fetch, stream
    token = sys.argv[-2]
    print(token, flush=True)
    sys.stdin.buffer.readline()  # the source of the honest worker
    serve(NativeSystem(), token=token)
