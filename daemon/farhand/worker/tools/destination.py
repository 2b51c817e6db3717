"""The destination's side of a copy or a streamed write."""

from __future__ import annotations

import errno
import os
import stat
import time
from contextlib import ExitStack, suppress
from hashlib import sha256
from zlib import crc32

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.paths import Location, anchored, confined, is_within, locate
from farhand.worker.commit.intent_log import discard
from farhand.worker.commit.mutation import Mutation, make_parents, temporary_name
from farhand.worker.commit.replace import Draft, commit, staging_mode
from farhand.worker.commit.target import Changed, open_target
from farhand.worker.system.primitives import identity_of, kind_of

from .source import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from farhand.worker.calls.call import Call, Fields
    from farhand.worker.system.primitives import File


def stage(
    call: Call, *, name: str, path: str, mode: int | None, resumable: bool, within: str | None
) -> Fields:
    """Hold a file beside `path` for `put` to fill and `write` to commit, until input ends.

    It is removed when this call ends, unless it is `resumable` and the call is cut short.
    """
    location = confined(locate(call, path, write=True), within)
    found = call.system.stat_or_none(location.real)
    if found is not None:
        with suppress(Changed), open_target(call, location.real):
            pass  # what will refuse the commit should refuse the upload
    make_parents(call, location.real)
    with Mutation(call, {"name": name}) as holder, ExitStack() as stack:
        file = partial = _open_partial(call, location, stack) if resumable else None
        if file is None or not file.try_lock():
            mode = staging_mode(call, os.path.dirname(location.real), exists=bool(found), mode=mode)
            file = stack.enter_context(_create(holder, location, mode))
            if partial is not None:
                # Its holder is another copy, or a worker that has yet to learn of its link's death.
                file.fill_from(partial)
        call.emit({"path": file.path, "id": identity_of(file.opened), "size": file.stat().size})
        try:
            while not call.input:
                call.pause(60)
        finally:
            if call.input:
                discard(call.machine, file.path)
    return {}


def _create(holder: Mutation, location: Location, mode: int) -> File:
    try:
        return holder.system.create(holder.scratch(temporary_name(location.real)), mode)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        if holder.system.stat_or_none(location.real) is None:
            raise OSError(error.errno, error.strerror, location.path) from error
        elsewhere = temporary_name(f"{holder.call.machine.private('undo')}/")
        return holder.system.create(holder.scratch(elsewhere), 0o600)


def _open_partial(call: Call, location: Location, stack: ExitStack) -> File | None:
    """The file that an earlier copy to this place left, or a new one of that name."""
    system = call.system
    token = sha256(os.fsencode(location.real)).hexdigest()[:16]
    path = temporary_name(location.real, token)
    try:
        with suppress(FileExistsError):  # the pointer lets `tidy` remove it if nobody returns
            system.symlink(path, f"{call.machine.private('partial')}/{token}")
        with suppress(FileExistsError):
            system.create(path, 0o600).close()
        found = system.stat(path, follow=False)
        # Its name can be guessed, so somebody else may have put it there.
        if (found.uid, found.links, found.mode & 0o077) != (system.uid, 1, 0):
            return None
        file = stack.enter_context(system.open(path, write=True))
    except PermissionError:
        return None
    if identity_of(file.opened) != identity_of(found):
        return None
    Draft(b"", mtime_ns=time.time_ns()).stamp(file)  # or `tidy` could take it for abandoned
    return file


def put(call: Call, *, upload: Fields, offset: int, data: bytes, crc: int | None) -> Fields:
    """Store one piece of an upload. With no `crc`, cut the upload off at `offset` instead."""
    with call.system.open(upload["path"], write=True) as file:
        if identity_of(file.opened) != upload["id"]:
            raise FarhandError("io_error", f"{file.path} was replaced during the upload")
        if crc is None:
            file.truncate(offset)
        else:
            file.write(offset, _intact(data, crc))
            file.start_sync(offset, len(data))
    return {}


def _intact(data: bytes, crc: int) -> bytes:
    if crc32(data) != crc:
        raise FarhandError("io_error", "data was damaged on its way; nothing was written")
    return data


def survey(
    call: Call, *, path: str, source: Fields, entries: list[Fields], root: str | None
) -> Fields:
    """Make the directories among `entries`, and say what is already there for each of the rest.

    The first call has no `root`, and finds it as cp would: `path`, or the source's name in it.
    """
    if root is None:
        root = _destination(call, path, source["name"], entries[0]["type"] == "directory")
        if source["same_machine"] and is_within(root, source["real"]):
            found = call.system.stat_or_none(source["real"])
            if found is not None and identity_of(found) == source["identity"]:
                raise FarhandError("invalid_request", f"cannot copy {source['real']} into itself")
    answers, refused = [], set()
    for entry in entries:
        call.check()
        answer = {"problem": "its directory was not copied"}
        if os.path.dirname(entry["name"]) not in refused:
            answer = attempt(_prepare, call, root, entry)
        if "problem" in answer:
            refused.add(entry["name"])
        answers.append(answer)
    return {"root": root, "found": answers}


def _destination(call: Call, path: str, name: str, is_tree: bool) -> str:
    system = call.system
    call.guard.check(call, anchored(call, path), "", write=True)  # before an error tells anything
    found = system.stat_or_none(anchored(call, path))
    if found is not None and kind_of(found.mode) == "directory":
        location = locate(call, os.path.join(path, name), write=True)
        root = confined(location, system.resolve(anchored(call, path))).real
    elif path.endswith("/.") or (path.endswith("/") and not is_tree):
        raise FarhandError("not_found", f"there is no directory {anchored(call, path)}")
    else:
        root = locate(call, path, write=True).real
        system.stat(os.path.dirname(root))  # as for cp, a mistyped parent is an error
    return root


def _prepare(call: Call, root: str, entry: Fields) -> Fields:
    """No link beneath `root` is followed, and no link can replace a directory.

    So whatever links the source sends, what it sends next cannot be led through them.
    """
    path = f"{root}/{entry['name']}".rstrip("/") or "/"
    real = confined(locate(call, path, write=True, follow=False), root).real
    found = call.system.stat_or_none(real, follow=False)
    if found is None:
        if entry["type"] == "directory":
            call.system.make_directories(real, 0o700)  # private until it is filled
        return {}
    kind = kind_of(found.mode)
    if kind != entry["type"] and (kind, entry["type"]) != ("file", "symlink"):
        there = "special file" if kind == "other" else kind
        raise FarhandError("wrong_type", f"{real} is a {there}, not a {entry['type']}")
    if kind == "symlink":
        return {"target": call.system.readlink(real)}
    mode = stat.S_IMODE(found.mode)
    if kind == "directory" and found.uid == call.system.uid and not mode & stat.S_IWUSR:
        _stamp_directory(call, real, mode | stat.S_IRWXU, None)  # until it is filled
    return {"size": found.size, "mtime_ns": found.mtime_ns, "mode": mode}


def write_many(call: Call, *, terms: Fields, files: list[Fields], within: str) -> Fields:
    """Commit small files and links one by one, under one note and one sync per directory."""

    def place_of(file: Fields) -> Fields:
        location = locate(call, file["path"], write=True, follow="target" not in file)
        if "target" in file:  # a link decides what is beneath its name
            call.guard.check_tree(call, location.real)
        return {"real": confined(location, within).real}

    def one(file: Fields, real: str) -> Fields:
        if "target" in file:
            _link(mutation, real, file["target"])
        else:
            content = _intact(file["data"], file["crc"])
            draft = Draft(content, mode=file["mode"], mtime_ns=file["mtime_ns"])
            commit(mutation, real, lambda _: draft)
        return {}

    located = [attempt(place_of, file) for file in files]
    with Mutation(call, terms) as mutation:
        mutation.confirm([place.get("real") or file["path"] for file, place in zip(files, located)])
        outcomes = [
            attempt(one, file, place["real"]) if "real" in place else place
            for file, place in zip(files, located)
        ]
        mutation.result = {"files": outcomes}
    return mutation.result


def _link(mutation: Mutation, real: str, target: str) -> None:
    staged = mutation.scratch(temporary_name(real))
    mutation.system.symlink(target, staged)
    mutation.system.rename(staged, real)
    mutation.consumed(staged)
    mutation.changed_directory(real)


def stamp_directories(call: Call, *, directories: list[Fields], within: str) -> Fields:
    """As with `cp -a`, one that was there before takes the source's mode too."""
    home = call.system.resolve(call.machine.home)

    def one(entry: Fields) -> Fields:
        real = confined(locate(call, entry["path"], write=True), within).real
        # sshd refuses the keys of a user whose home others can write to.
        _stamp_directory(call, real, None if real == home else entry["mode"], entry["mtime_ns"])
        return {}

    return {"files": [attempt(one, entry) for entry in directories]}


def _stamp_directory(call: Call, real: str, mode: int | None, mtime_ns: int | None) -> None:
    with call.system.open_directory(real) as directory:
        Draft(b"", mode=mode, mtime_ns=mtime_ns).stamp(directory)
