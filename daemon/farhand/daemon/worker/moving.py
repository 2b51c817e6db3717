"""The mkdir, remove and rename tools."""

from __future__ import annotations

import errno
import os
from contextlib import ExitStack, contextmanager, suppress

from farhand.protocol.errors import FarhandError

from .mutation import Mutation, creation_mode
from .paths import locate
from .system import identity_of, kind_of
from .target import lock_current

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .call import Call, Fields
    from .paths import Place


def mkdir(call: Call, *, path: str) -> Fields:
    place = locate(call, path, write=True)
    mode = creation_mode(call, os.path.dirname(place.real), 0o777)
    call.system.make_directories(place.real, mode)
    return {"path": place.path}


def remove(call: Call, *, terms: Fields, path: str, recursive: bool) -> Fields:
    place = _locate_whole(call, path)
    result = {"path": place.path}
    with Mutation(call, terms) as mutation:
        mutation.confirm([place.real])
        with _files_locked(call, place.real):
            found = call.system.stat(place.real, follow=False)
            identity = identity_of(found)
            mutation.record(intent="unlink", path=place.real, identity=identity, result=result)
            call.check()
            if kind_of(found.mode) != "directory":
                call.system.unlink(place.real)
            elif recursive:
                call.system.remove_tree(place.real)
            else:
                call.system.rmdir(place.real)
            mutation.result = result
            mutation.changed_directory(place.real)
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
                existing = call.system.find(destination.real, follow=False)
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


def _locate_whole(call: Call, path: str) -> Place:
    """A name that is about to vanish or be replaced, with everything beneath it."""
    place = locate(call, path, write=True, follow=False)
    if os.path.basename(path.rstrip("/")) in ("", ".", "..", "~"):
        raise FarhandError("invalid_request", f"refusing to remove or move {path!r}; name it fully")
    call.guard.check_tree(call, place.real)
    return place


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
