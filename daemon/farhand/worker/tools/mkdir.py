"""The mkdir tool."""

from __future__ import annotations

from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.paths import locate
from farhand.worker.commit.mutation import begin_mutation, make_directories

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results


@implements(lambda: methods.MKDIR)
def mkdir(call: Call, request: requests.OnPath) -> results.PathResult:
    path, real = locate(call, request.path, write=True)
    with begin_mutation(call, real) as mutation:
        mutation.record(intent="repeatable")
        make_directories(call, real)
        mutation.result = {"path": path}
    return {"path": path}
