"""The mkdir tool."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from farhand.worker.calls.call import Call, implements
from farhand.worker.calls.paths import locate
from farhand.worker.commit.mutation import begin_mutation, creation_mode

if TYPE_CHECKING:
    from farhand.protocol import methods, requests, results


@implements(lambda: methods.MKDIR)
def mkdir(call: Call, request: requests.OnPath) -> results.PathResult:
    path, real = locate(call, request.path, write=True)
    with begin_mutation(call, real) as mutation:
        mutation.record(intent="repeatable")
        call.system.make_directories(real, creation_mode(call, os.path.dirname(real), 0o777))
        mutation.result = {"path": path}
    return {"path": path}
