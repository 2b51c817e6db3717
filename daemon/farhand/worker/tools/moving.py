"""The mkdir, remove and rename tools."""

from __future__ import annotations

import errno
import os
from contextlib import ExitStack, contextmanager, suppress

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.paths import locate
from farhand.worker.commit.mutation import Mutation, creation_mode
from farhand.worker.commit.target import lock_current
from farhand.worker.system.primitives import identity_of, kind_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from farhand.worker.calls.call import Call, Fields
    from farhand.worker.calls.paths import Location


def mkdir(call: Call, *, path: str) -> Fields:
    location = locate(call, path, write=True)
    mode = creation_mode(call, os.path.dirname(location.real), 0o777)
    call.system.make_directories(location.real, mode)
    return {"path": location.path}


def remove(call: Call, *, terms: Fields, path: str, recursive: bool) -> Fields:
    location = _locate_whole(call, path)
    result = {"path": location.path}
    with Mutation(call, terms) as mutation:
        mutation.confirm([location.real])
        with _files_locked(call, location.real):
            found = call.system.stat(location.real, follow=False)
            identity = identity_of(found)
            mutation.record(intent="unlink", path=location.real, identity=identity, result=result)
            call.check()
            if kind_of(found.mode) != "directory":
                call.system.unlink(location.real)
            elif recursive:
                call.system.remove_tree(location.real)
            else:
                call.system.rmdir(location.real)
            mutation.result = result
            mutation.changed_directory(location.real)
    return result


def rename(call: Call, *, terms: Fields, path: str, to: str, overwrite: bool) -> Fields:
    source, destination = _locate_whole(call, path), _locate_whole(call, to)
    result = {"path": destination.path}
    with Mutation(call, terms) as mutation:
        mutation.confirm([source.real, destination.real])
        with _files_locked(call, source.real, destination.real):
            found = call.system.stat(source.real, follow=False)
            if destination.path.endswith("/") and kind_of(found.mode) != "directory":
                raise FarhandError(
                    "wrong_type", f"{path} is not a directory; give its whole new name, not {to}"
                )
            identity = identity_of(found)
            mutation.record(intent="unlink", path=source.real, identity=identity, result=result)
            with mutation.creating(destination.real):
                existing = call.system.stat_or_none(destination.real, follow=False)
                if existing is not None and not overwrite:
                    raise FileExistsError(errno.EEXIST, "File exists", destination.path)
                if existing is not None and identity_of(existing) == identity:
                    # The kernel would report success and leave both names.
                    raise FarhandError("exists", f"{path} and {to} are the same file")
                call.check()
                call.system.rename(source.real, destination.real)
            mutation.result = result
            mutation.changed_directory(source.real)
            mutation.changed_directory(destination.real)
    return result


def _locate_whole(call: Call, path: str) -> Location:
    """A name that is about to vanish or be replaced, with everything beneath it."""
    location = locate(call, path, write=True, follow=False)
    if os.path.basename(path.rstrip("/")) in ("", ".", "..", "~"):
        raise FarhandError("invalid_request", f"refusing to remove or move {path!r}; name it fully")
    call.guard.check_tree(call, location.real)
    return location


@contextmanager
def _files_locked(call: Call, *reals: str) -> Iterator[None]:
    """Wait for other workers that are changing these files, if they are files."""
    while True:
        with ExitStack() as stack:
            files = {}
            for real, found in zip(reals, call.system.stat_each(reals)):
                if found is not None and kind_of(found.mode) == "file":
                    with suppress(PermissionError, FileNotFoundError):
                        files[identity_of(found)] = stack.enter_context(call.system.open(real))
            # In the order of their inodes, so that two renames cannot wait for each other.
            if all(lock_current(call, files[identity]) for identity in sorted(files)):
                yield
                return
