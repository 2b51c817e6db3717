"""The destination's side of a copy."""

from __future__ import annotations

import os
import stat
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from farhand.protocol.errors import FarhandError
from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.failures import attempt
from farhand.worker.calls.paths import Location, anchored, confined, locate
from farhand.worker.commit.draft import Draft, stamp
from farhand.worker.commit.mutation import (
    Mutation,
    begin_mutation,
    mode_of_copy,
    temporary_name,
    umask_of,
)
from farhand.worker.commit.replace import commit
from farhand.worker.contract.files import is_within
from farhand.worker.system.primitives import identity_of, kind_of

from .upload import intact

if TYPE_CHECKING:
    from farhand.protocol import results
    from farhand.worker.contract import operations


@implements(lambda: operations.DESTINATION_SURVEY)
def destination_survey(call: Call, request: operations.Survey) -> operations.Surveyed:
    """Make the directories among the entries, and say what is already there for each of the rest.

    The first call has no `root`, and finds it as cp would: the path, or the source's name in it.
    """
    root, source = request.root, request.source_real
    if root is None:
        is_tree = request.entries[0][1] == "directory"
        root = _destination(call, request.path, request.source_name, is_tree)
        if request.source_identity is not None and is_within(root, source):
            found = call.system.stat_or_none(source)
            if found is not None and identity_of(found) == request.source_identity:
                raise FarhandError("invalid_request", f"cannot copy {source} into itself")
    answers: list[operations.Entry] = []
    refused, twins = set(), dict(request.twins)
    for name, kind, mode in request.entries:
        call.check()
        answer: operations.Entry | str = "its directory was not copied"
        if os.path.dirname(name) not in refused:
            answer = attempt(partial(_prepare, call, root, name, kind, mode, twins.get(name)))
        if isinstance(answer, str):
            refused.add(name)
            answer = {"problem": answer}
        answers.append(answer)
    return {"root": root, "found": answers}


def _destination(call: Call, path: str, name: str, is_tree: bool) -> str:
    system = call.system
    call.guard.check(anchored(call, path), "", write=True)  # an error could reveal a file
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


def _prepare(
    call: Call, root: str, name: str, wanted: results.Kind, new_mode: int, twin: str | None
) -> operations.Entry:
    """No link beneath `root` is followed, and no link can replace a directory.

    So whatever links the source sends, what it sends next cannot be led through them.
    """
    path = f"{root}/{name}".rstrip("/") or "/"
    real = confined(locate(call, path, write=True, follow=False), root).real
    if twin and _are_one_name(call, real, os.path.basename(name), os.path.basename(twin)):
        raise FarhandError("exists", f"the destination cannot tell this name from {twin}")
    found = call.system.stat_or_none(real, follow=False)
    if found is None:
        if wanted == "directory":
            # It gets its mode now: if this copy is cut short, the next will leave the mode alone.
            call.system.make_directories(real, 0o700)
            _stamp_directory(call, real, new_mode & ~umask_of(call) | stat.S_IRWXU, None)
        return {}
    kind = kind_of(found.mode)
    if kind != wanted and (kind, wanted) != ("file", "symlink"):
        there = "special file" if kind == "other" else kind
        raise FarhandError("wrong_type", f"{real} is a {there}, not a {wanted}")
    if kind == "symlink":
        return {"target": call.system.readlink(real)}
    mode = stat.S_IMODE(found.mode)
    if kind == "directory" and found.uid == call.system.uid and not mode & stat.S_IWUSR:
        _stamp_directory(call, real, mode | stat.S_IRWXU, None)  # until it is filled
    return {"size": found.size, "mtime_ns": found.mtime_ns, "mode": mode}


def _are_one_name(call: Call, beside: str, one: str, other: str) -> bool:
    """It is tried in an empty directory, since neither may have been copied yet."""
    system, trial = call.system, temporary_name(beside)
    with ExitStack() as stack:
        for path in (trial, f"{trial}/{one}"):
            system.mkdir(path, 0o700)
            stack.callback(system.rmdir, path)
        return system.stat_or_none(f"{trial}/{other}", follow=False) is not None


@implements(lambda: operations.DESTINATION_WRITE)
def destination_write(call: Call, request: operations.Batch) -> operations.Outcomes:
    """Commit small files and links one by one, under one intent log and one sync per directory."""

    def find(file: operations.Copied) -> Location:
        location = locate(call, file.path, write=True, follow=file.target is None)
        if file.target is not None:  # a link decides what is beneath its name
            call.guard.check_tree(location.real)
        return confined(location, request.within)

    found = [(file, attempt(partial(find, file))) for file in request.files]
    reals = [file.path if isinstance(at, str) else at.real for file, at in found]
    with begin_mutation(call, *reals) as mutation:
        problems = [
            at if isinstance(at, str) else attempt(partial(_write, mutation, at.real, file))
            for file, at in found
        ]
        mutation.result = outcomes = _outcomes(problems)
    return outcomes


def _write(mutation: Mutation, real: str, file: operations.Copied) -> None:
    if file.target is None:
        mode = mode_of_copy(mutation.call, file.mode)
        draft = Draft(intact(file.data, file.crc), mode=mode, mtime_ns=file.mtime_ns)
        commit(mutation, real, lambda _: draft)
    else:
        staged = mutation.scratch(temporary_name(real))
        mutation.system.symlink(file.target, staged)
        mutation.system.rename(staged, real)
        mutation.consumed(staged)
        mutation.changed_directory(real)


@implements(lambda: operations.DESTINATION_STAMP)
def destination_stamp(call: Call, request: operations.Batch) -> operations.Outcomes:
    """Give directories their modes and times."""
    home = call.system.resolve(call.machine.home)

    def finish(directory: operations.Copied) -> None:
        real = confined(locate(call, directory.path, write=True), request.within).real
        # sshd refuses the keys of a user whose home others can write to.
        mode = None if directory.mode is None or real == home else directory.mode.bits
        if mode is not None and directory.mode and not directory.mode.forced:
            # What others may do was settled, with the umask, when the directory was made.
            mode &= call.system.stat(real).mode | ~0o077
        _stamp_directory(call, real, mode, directory.mtime_ns)

    return _outcomes([attempt(partial(finish, directory)) for directory in request.files])


def _stamp_directory(call: Call, real: str, mode: int | None, mtime_ns: int | None) -> None:
    with call.system.open_directory(real) as directory:
        stamp(directory, mode, mtime_ns)


def _outcomes(problems: list[str | None]) -> operations.Outcomes:
    return {"files": [{} if problem is None else {"problem": problem} for problem in problems]}
