"""The remove tool."""

from __future__ import annotations

from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.paths import locate_whole_tree
from farhand.worker.commit.mutation import begin_mutation
from farhand.worker.commit.target import files_locked
from farhand.worker.history.recording import GONE, recording
from farhand.worker.history.states import ABSENT
from farhand.worker.system.primitives import identity_of, kind_of

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results


@implements(lambda: methods.REMOVE)
def remove(call: Call, request: requests.Remove) -> results.PathResult:
    path, real = locate_whole_tree(call, request.path)
    result: results.PathResult = {"path": path}
    with begin_mutation(call, real) as mutation, files_locked(call, real):
        found = call.system.stat(real, follow=False)
        mutation.record(intent="unlink", path=real, identity=identity_of(found), result=result)
        is_directory = kind_of(found.mode) == "directory"
        with recording(call, {real: GONE if request.recursive else ABSENT}):
            call.check()
            if not is_directory:
                call.system.unlink(real)
            elif request.recursive:
                call.system.remove_tree(real)
            else:
                call.system.rmdir(real)
            mutation.result = result
        mutation.changed_directory(real)
    return result
