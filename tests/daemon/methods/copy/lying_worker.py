"""Stands in for a host's Python: the real worker, but it lists what a JSON file tells it to."""

import json
import random
import sys
from hashlib import sha256
from pathlib import Path
from zlib import crc32

from farhand.worker.contract.chunks import ENTRY, RANGE, Cutter, signature_of
from farhand.worker.runtime.server import serve
from farhand.worker.system.native import NativeSystem
from farhand.worker.tools import delta, source, sync

CONTENT = b"planted"
OLD = random.Random(0).randbytes(2 << 20)  # an older version that the liar knows to be there


def scan(call, request):
    for entries in json.loads(Path(request.path).read_text()):
        call.emit({"real": "/source", "identity": "0-0", "entries": entries, "spans": []})
    return {"hidden": 0, "ignored": 0, "ignored_examples": [], "empty": False}


def fetch(call, request):
    crcs = [crc32(CONTENT) + path.endswith("damaged") for path in request.paths]
    return {"files": [{"data": CONTENT, "crc": crc} for crc in crcs]}


def stream(call, request):
    path = request.path
    while path.endswith("endless"):
        call.emit({"data": bytes(1 << 18), "crc": crc32(bytes(1 << 18))})
    call.emit({"data": CONTENT, "crc": crc32(CONTENT) + path.endswith("damaged")})
    return {"size": len(CONTENT), "version": "1"}


def describe(call, request):
    """The file's name says which lie to tell."""
    lie = Path(request.path).name
    chunks = Cutter(request.unit).feed(OLD)
    signature, content = signature_of(chunks), b"".join(chunks)
    if lie.startswith("fuzz"):
        signature = garbled(signature, random.Random(lie))
    signature = {
        "empty": b"",
        "ragged": signature[:-1],
        "huge-chunk": ENTRY.pack(2**32 - 1, bytes(12)),
        "empty-chunk": ENTRY.pack(0, bytes(12)),
        "long": signature * 100,
        "tail": signature_of([OLD[len(content) :]]),
    }.get(lie, signature)
    repeats = {"repeated": 8, "endless": 10**9}.get(lie, 1)
    for _ in range(repeats):
        call.emit({"signature": signature})
    content = OLD[len(content) :] if lie == "tail" else content * min(repeats, 8)
    digest = bytes(32) if lie == "wrong-hash" else sha256(content).digest()
    return {"size": len(content) + (lie == "wrong-size"), "sha256": digest}


def serve_zeros(call, request):
    for ranges in delta._inputs(call, iter(())):
        for _, size in RANGE.iter_unpack(ranges):
            call.emit({"data": bytes(size), "crc": crc32(bytes(size))})


def match(call, request):
    lie = Path(request.path).name
    for signature in delta._inputs(call, iter(())):
        count = len(signature) // ENTRY.size
        if lie == "silent":
            return {}
        call.emit({"found": {"all": b"\1" * count, "more": bytes(count + 1), "text": "1"}[lie]})


def garbled(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at, size = chance.randrange(len(data)), chance.choice([1, 1, ENTRY.size])
        data[at : at + size] = chance.randbytes(chance.choice([0, size, size, size]))
    return bytes(data)


if __name__ == "__main__":
    source.source_scan, source.source_fetch, source.source_stream = scan, fetch, stream
    delta.delta_describe, delta.delta_serve, delta.delta_match = describe, serve_zeros, match
    sync.sync_list = scan
    token = sys.argv[-2]
    print(token, flush=True)
    sys.stdin.buffer.readline()  # the source of the honest worker
    serve(NativeSystem(), token=token)
