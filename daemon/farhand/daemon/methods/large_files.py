"""Moving one large file of a copy, as a stream that can be resumed."""

from contextlib import suppress
from os.path import commonprefix

from farhand.daemon.hosts.link import LinkLost, checked
from farhand.daemon.methods.transfer import FATAL, Item, Transfer, join
from farhand.daemon.requests.exchange import Fields
from farhand.daemon.requests.mutation import Change, mutate
from farhand.daemon.requests.upload import Upload, open_upload
from farhand.protocol.errors import FarhandError
from farhand.protocol.methods import Effect
from farhand.worker.contract import operations
from farhand.worker.contract.files import changed_during_copy
from farhand.worker.contract.limits import BLOCK_BYTES, DIGEST_BYTES

_RESUMABLE_BYTES = 2 * BLOCK_BYTES
_RESUMES = 3


async def send_large(transfer: Transfer, item: Item) -> None:
    try:
        for _ in range(_RESUMES):
            with suppress(LinkLost):
                return await _stream(transfer, item)
        await _stream(transfer, item)
    except FarhandError as error:
        transfer.fail_or_raise([item], error)


async def _stream(transfer: Transfer, item: Item) -> None:
    path, resumable = join(transfer.root, item.name), item.size >= _RESUMABLE_BYTES
    write = operations.Write(
        path, mode=transfer.mode(item), mtime_ns=item.mtime_ns, within=transfer.root
    )
    async with open_upload(
        transfer.destination, path, mode=item.mode, resumable=resumable, within=transfer.root
    ) as upload:
        upload.expect(item.size)
        try:
            await _fill(transfer, item, upload)
            write.upload = await upload.complete()
            change = Change(operations.WRITE, write, [path], Effect.CONTENT, resendable=False)
            await mutate(transfer.destination, change)
        except FarhandError as error:
            transfer.done -= upload.size
            upload.worth_keeping = error.code in FATAL
            raise
    transfer.result["files"] += 1
    transfer.result["bytes"] += upload.size


async def _fill(transfer: Transfer, item: Item, upload: Upload) -> None:
    path = join(transfer.source_root, item.name)
    changed = changed_during_copy(path)

    async def on_part(part: Fields) -> None:
        piece = checked(part, operations.Piece)
        data = piece.get("data", b"")
        if upload.size + len(data) > 2 * item.size:  # a host could go on for ever
            raise changed
        await upload.send(data, piece.get("crc", 0))
        await transfer.advance(len(data))

    version = await _resume(transfer, upload, path, item.size)
    request = operations.Stream(path, upload.size)
    sent = await transfer.source.call(
        operations.SOURCE_STREAM, request, on_part, may_retry=lambda: False
    )
    if sent["size"] != upload.size or version not in (None, sent["version"]):
        raise changed


async def _resume(transfer: Transfer, upload: Upload, source_path: str, size: int) -> str | None:
    """Keep the blocks of an earlier attempt that match the source, and say which version."""
    if not upload.staged["size"]:
        return None
    whole_blocks = min(upload.staged["size"], size) // BLOCK_BYTES * BLOCK_BYTES
    (ours,), (theirs,) = await transfer.digests(
        [(source_path, upload.staged["path"])], whole_blocks
    )
    hashes = [digest.get("blocks", b"") for digest in (ours, theirs)]
    same = len(commonprefix(hashes))  # noqa: RUF071 (not paths)
    agreed = min(same // DIGEST_BYTES * BLOCK_BYTES, whole_blocks)
    await upload.restart_at(agreed)
    transfer.result["resumed_bytes"] += agreed
    await transfer.advance(agreed)
    return ours.get("version", "") if agreed else None
